_format_version: "3.0"
services:
- name: search
  url: http://search.internal
  routes:
  - name: suggest
    paths:
    - /suggest
    plugins:
    - name: rate-limiting
      config:
        second: null
        # What the index can take.
        minute: 600 # ten a second
        month: 1000000 # the contract
        policy: redis
        redis_host: redis.internal # the shared one
        redis_password: null
        redis_ssl: true
        limit_by: header
        header_name: X-Client

  - name: export
    paths:
    - /export
    plugins:
    - name: rate-limiting
      config:
        hour: 2.5
