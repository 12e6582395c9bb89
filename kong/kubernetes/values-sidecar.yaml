# Values for the kong/kong Helm chart: Kong's own image, with the rate limiter as a non-root sidecar.
# Build the `server` target of kong/Dockerfile, push it to your registry and name it below.
# Needs Kubernetes 1.29 or later.

image:
  repository: kong
  tag: "3.9.3"

plugins:
  # The chart adds these to the bundled plugins, and to any that you load from ConfigMaps or Secrets.
  preInstalled: rate-limiting-go,rate-limiting-go-preauth

env:
  pluginserver_names: rate-limiting-go
  pluginserver_rate_limiting_go_socket: /run/plugins/rate-limiting-go.socket
  pluginserver_rate_limiting_go_query_cmd: /run/plugins/rate-limiting-go -dump
  # The first path switches the bridge on. The others are the chart's own, for plugins in ConfigMaps.
  lua_package_path: /run/plugins/lua/?.lua;/opt/?.lua;/opt/?/init.lua;;
  # If your load balancer ends connections itself, Kong sees only its address. Then name its network,
  # and the header in which it passes on the client's address:
  # trusted_ips: 192.0.3.0/24
  # real_ip_header: X-Forwarded-For

proxy:
  # Keeps each client's address. With the default, Cluster, Kong sees the addresses of the cluster's
  # nodes, and a limit by ip would make all clients share a few counters.
  externalTrafficPolicy: Local

# Kong may drain for 25 s, and then the sidecar has 60 s to send its last counts to Redis.
terminationGracePeriodSeconds: 90

deployment:
  userDefinedVolumes:
    - {name: plugins, emptyDir: {}}
  userDefinedVolumeMounts: &mounts
    - {name: plugins, mountPath: /run/plugins}

  initContainers:
    # Kong needs the bridge, and the binary, which it runs once with -dump.
    - name: copy-rate-limiting-go
      image: &image rate-limiting-go:0.3.0
      command: [cp, -R, /usr/local/libexec/rate-limiting-go, /usr/local/share/rate-limiting-go/lua, /run/plugins/]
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
