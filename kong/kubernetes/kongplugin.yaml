# 100 requests a minute for each client address, counted across all Kong pods in the Redis that values.yaml names.
# Kong must see the clients' own addresses: see `proxy` and `trusted_ips` in values.yaml.
# Attach it with: kubectl annotate service NAME konghq.com/plugins=per-client
apiVersion: configuration.konghq.com/v1
kind: KongPlugin
metadata:
  name: per-client
plugin: rate-limiting-go
config:
  limit: [100]
  window_size: [60]
  identifier: ip
  strategy: redis
  namespace: per-client
