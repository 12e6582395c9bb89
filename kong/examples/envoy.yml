# Envoy's global rate limit, with the descriptor (generic_key: checkout, tenant: <X-Tenant>):
# 30 requests a minute for each tenant, decided within 25 ms. Both routes draw on one counter, and
# differ in what they do when Redis does not answer in time.
_format_version: "3.0"

services:
  - name: checkout
    url: http://upstream:8080
    routes:
      - name: basket
        paths: [/basket]
        plugins:
          - name: rate-limiting-go
            config:
              namespace: checkout # the fixed label
              identifier: header
              header_name: X-Tenant
              limit: [30]
              window_size: [60]
              window_type: fixed
              strategy: redis
              redis: {timeout: 25}
              # Fail open. The default, local, would go on limiting on each node.
              fallback: allow

      - name: pay
        paths: [/pay]
        plugins:
          - name: rate-limiting-go
            config:
              namespace: checkout
              identifier: header
              header_name: X-Tenant
              limit: [30]
              window_size: [60]
              window_type: fixed
              strategy: redis
              redis: {timeout: 25}
              # Fail closed, with 503.
              fault_tolerant: false
