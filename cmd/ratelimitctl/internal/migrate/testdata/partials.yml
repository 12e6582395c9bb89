_format_version: "3.0"
_plugin_configs:
  standard:
    limit: [100]
    window_size: [60]
partials:
  # The cluster in the first region.
  - name: shared-redis
    type: redis-ee
    config:
      cluster_nodes:
        - {ip: 10.0.0.1, port: 7000}
      ssl: true
plugins:
  - name: rate-limiting-advanced
    _config: standard
    partials:
      - name: shared-redis
        path: config.redis
    config:
      strategy: redis
      sync_rate: 1
