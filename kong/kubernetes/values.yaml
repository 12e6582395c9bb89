# Values for the kong/kong Helm chart, with a Kong image that has the plugins in it.
# Build the `kong` target of kong/Dockerfile, push it to your registry and name it below.

image:
  repository: kong-rate-limiting-go
  tag: "0.3.0"
  # The chart takes the tag for Kong's version, unless it is told this.
  effectiveSemver: "3.9.3"

plugins:
  # The chart adds these to the bundled plugins, and to any that you load from ConfigMaps or Secrets.
  preInstalled: rate-limiting-go,rate-limiting-go-preauth,backpressure-go

customEnv:
  # kubectl create secret generic rate-limiting-go --from-literal=redis-url=redis://HOST:6379
  RATE_LIMITING_REDIS_URL:
    valueFrom:
      secretKeyRef: {name: rate-limiting-go, key: redis-url}
  RATE_LIMITING_FLAGS: "-metrics-listen :9542"

# If your load balancer ends connections itself, Kong sees only its address. Then name its network,
# and the header in which it passes on the client's address:
# env:
#   trusted_ips: 192.0.2.0/24
#   real_ip_header: X-Forwarded-For

proxy:
  # Keeps each client's address. With the default, Cluster, Kong sees the addresses of the cluster's
  # nodes, and a limit by ip would make all clients share a few counters.
  externalTrafficPolicy: Local

# Kong waits 15 s for the pod to leave the load balancer. Then it has 70 s to finish its requests and to
# send the last counts to Redis.
lifecycle:
  preStop:
    exec:
      command: [kong, quit, --wait=15, --timeout=70]
terminationGracePeriodSeconds: 90
