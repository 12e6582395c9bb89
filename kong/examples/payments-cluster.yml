# Payment initiation on Redis Cluster: each consumer gets exactly 100 requests a minute.
#
# With no sync_rate, every request is one atomic call to the shard that holds its consumer.
_format_version: "3.0"

services:
  - name: payment-initiation
    url: http://upstream:8080
    routes:
      - {name: payments, paths: [/payments]}
    plugins:
      - name: key-auth
      - name: rate-limiting-go
        config:
          limit: [100]
          window_size: [60]
          strategy: redis
          redis:
            cluster_addresses: ["r0:6379", "r1:6379", "r2:6379"]
            database: 1 # a Cluster has one database, so this becomes part of each key
            ssl: true

consumers:
  - {username: alice, keyauth_credentials: [{key: alice-key}]}
  - {username: bob, keyauth_credentials: [{key: bob-key}]}
