# NGINX's limit_req in both its forms, for
#
#   limit_req_zone $http_x_api_key zone=keys:10m rate=100r/m;
#
# NGINX does not limit a request without the header. Here it is counted by its address.
_format_version: "3.0"

services:
  - name: api
    url: http://upstream:8080
    routes:
      # limit_req zone=keys burst=20 nodelay;
      - name: nodelay
        paths: [/nodelay]
        plugins:
          - name: rate-limiting-go
            config:
              strategy: redis
              identifier: header
              header_name: X-API-Key
              limit: [100]
              window_size: [60]
              window_type: token_bucket
              burst_size: [21] # NGINX admits one request and the burst on top of it

      # limit_req zone=keys burst=20;
      - name: paced
        paths: [/paced]
        plugins:
          - name: rate-limiting-go
            config:
              strategy: redis
              identifier: header
              header_name: X-API-Key
              limit: [100]
              window_size: [60]
              window_type: leaky_bucket
              burst_size: [20] # so many may wait; one goes on every 0.6 s
