---
apiVersion: configuration.konghq.com/v1
kind: KongPlugin
metadata:
  name: per-client
  namespace: shop
plugin: rate-limiting
config:
  minute: 5
  policy: redis
  redis_host: redis.shop.svc
configPatches:
- path: /redis_password
  valueFrom:
    secretKeyRef: {name: redis, key: password}
---
# Not ours.
apiVersion: v1
kind: ConfigMap
metadata:
  name: notes
data:
  text: |
    name: rate-limiting

    stays as it is
---
apiVersion: configuration.konghq.com/v1
kind: KongClusterPlugin
metadata:
  name: everyone
  labels:
    global: "true"
plugin: rate-limiting-advanced
config:
  limit: [1000]
  window_size: [60]
  identifier: ip
