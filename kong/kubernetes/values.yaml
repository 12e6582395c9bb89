# Values for the kong/kong Helm chart: Kong's own image, with the rate limiter as a non-root sidecar.
# Build the `server` target of kong/Dockerfile, push it to your registry and name it below.
# Needs Kubernetes 1.29 or later.

image:
  repository: kong
  tag: "3.9.3"

env:
  plugins: bundled,rate-limiting-go
  pluginserver_names: rate-limiting-go
  pluginserver_rate_limiting_go_socket: /run/plugins/rate-limiting-go.socket
  pluginserver_rate_limiting_go_query_cmd: /run/plugins/rate-limiting-go -dump

deployment:
  userDefinedVolumes:
    - {name: plugins, emptyDir: {}}
  userDefinedVolumeMounts: &mounts
    - {name: plugins, mountPath: /run/plugins}

  initContainers:
    # Kong runs the binary once, with -dump, to learn the plugin's schema.
    - name: copy-rate-limiting-go
      image: &image rate-limiting-go:0.1.0
      command: [cp, /usr/local/libexec/rate-limiting-go, /run/plugins/]
      volumeMounts: *mounts
      securityContext: &non-root
        # The chart runs Kong as this user and group, which is how it reaches the socket.
        runAsUser: 1000
        runAsGroup: 1000
        runAsNonRoot: true
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}

    # An init container that restarts is a sidecar: it is ready before Kong starts and stops only
    # after Kong has drained, so that no request finds it gone.
    - name: rate-limiting-go
      image: *image
      restartPolicy: Always
      args: [-socket, /run/plugins/rate-limiting-go.socket, -metrics-listen, ":9542"]
      env:
        # kubectl create secret generic rate-limiting-go --from-literal=redis-url=redis://HOST:6379
        - name: RATE_LIMITING_REDIS_URL
          valueFrom:
            secretKeyRef: {name: rate-limiting-go, key: redis-url}
      ports:
        - {name: limiter-metrics, containerPort: 9542}
      startupProbe:
        httpGet: {path: /readyz, port: 9542}
        periodSeconds: 1
        failureThreshold: 30
      readinessProbe:
        httpGet: {path: /readyz, port: 9542}
        periodSeconds: 2
      livenessProbe:
        httpGet: {path: /healthz, port: 9542}
        timeoutSeconds: 5
      resources:
        # No CPU limit: throttling this container would delay every limited request.
        requests: {cpu: 250m, memory: 128Mi}
        limits: {memory: 1Gi}
      volumeMounts: *mounts
      securityContext: *non-root
