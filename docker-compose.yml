# Two DB-less Kong nodes that share their limits through Redis. kong-1 is set up as we recommend: the
# plugin runs its own server. kong-2 uses go-pdk and servers beside it, to show that both count together.
#
#   docker compose up --build --wait
#   docker compose --profile monitoring up --build --wait    # adds Prometheus and Grafana
#
# This stack is for trying and testing: Kong and Redis ask for no password, so every port is on 127.0.0.1.
name: rate-limiting-go

x-health: &health
  interval: 2s
  timeout: 5s
  retries: 5
  start_period: 120s

x-kong: &kong
  restart: unless-stopped
  environment: &kong-settings
    KONG_DATABASE: "off"
    KONG_DECLARATIVE_CONFIG: /etc/kong/kong.yml
    KONG_ANONYMOUS_REPORTS: "off"
    KONG_NGINX_WORKER_PROCESSES: "2"
    KONG_PROXY_LISTEN: 0.0.0.0:8000 reuseport
    KONG_ADMIN_LISTEN: 0.0.0.0:8001
    KONG_ADMIN_GUI_LISTEN: "off"
    # Requests from the host arrive from Docker's bridge. In production, list only your load balancers.
    KONG_TRUSTED_IPS: 127.0.0.0/8,10.0.0.0/8,172.16.0.0/12,192.168.0.0/16
    KONG_REAL_IP_HEADER: X-Forwarded-For
  healthcheck:
    <<: *health
    # `kong health` passes before the routes are loaded, and the image has no curl.
    test:
      - CMD
      - bash
      - -c
      - exec 3<>/dev/tcp/127.0.0.1/8007 && printf 'GET /status/ready HTTP/1.0\r\n\r\n' >&3 && grep -q '^HTTP/1.1 200' <&3

# Kong cannot limit while a plugin server is down, so the servers are always restarted.
x-server: &server
  build: {context: ., dockerfile: kong/Dockerfile, target: server}
  restart: unless-stopped
  # A server sends its last counts to Redis as it stops. Docker's default would kill it after 10 s.
  stop_grace_period: 60s
  read_only: true
  cap_drop: [ALL]
  environment:
    RATE_LIMITING_REDIS_URL: redis://redis:6379
  depends_on:
    redis: {condition: service_healthy}
  healthcheck:
    <<: *health
    test: [CMD, wget, -qO-, "http://127.0.0.1:9542/readyz"]

services:
  kong-1:
    <<: *kong
    build: {context: ., dockerfile: kong/Dockerfile, target: kong}
    environment:
      <<: *kong-settings
      KONG_PLUGINS: bundled,rate-limiting-go,rate-limiting-go-preauth,backpressure-go
      RATE_LIMITING_REDIS_URL: redis://redis:6379
      RATE_LIMITING_FLAGS: -metrics-listen :9542
      RATE_LIMITING_BACKPRESSURE_FLAGS: -metrics-listen :9544
    # Kong waits for the last counts to reach Redis as it stops. Docker's default would kill it after 10 s.
    stop_grace_period: 60s
    ports: ["127.0.0.1:8000:8000", "127.0.0.1:8001:8001", "127.0.0.1:9542:9542", "127.0.0.1:9544:9544"]
    volumes: ["./kong/kong.yml:/etc/kong/kong.yml:ro"]
    depends_on:
      redis: {condition: service_healthy}
      upstream: {condition: service_healthy}

  kong-2:
    <<: *kong
    # With the target kong, this node would use the bridge, and still the two servers below.
    build: {context: ., dockerfile: kong/Dockerfile, target: kong-pdk}
    environment:
      <<: *kong-settings
      KONG_PLUGINS: bundled,rate-limiting-go,backpressure-go
      KONG_PLUGINSERVER_NAMES: rate-limiting-go,backpressure-go
      # The sockets are outside Kong's prefix, where the image deletes every socket as it starts.
      KONG_PLUGINSERVER_RATE_LIMITING_GO_SOCKET: /run/plugins/rate-limiting-go.socket
      KONG_PLUGINSERVER_RATE_LIMITING_GO_QUERY_CMD: /usr/local/libexec/rate-limiting-go -dump
      KONG_PLUGINSERVER_BACKPRESSURE_GO_SOCKET: /run/plugins/backpressure-go.socket
      KONG_PLUGINSERVER_BACKPRESSURE_GO_QUERY_CMD: /usr/local/libexec/backpressure-go -dump
    ports: ["127.0.0.1:8010:8000", "127.0.0.1:8011:8001"]
    volumes: ["sockets-2:/run/plugins", "./kong/kong.yml:/etc/kong/kong.yml:ro"]
    depends_on:
      rate-limiter-2: {condition: service_healthy}
      backpressure-2: {condition: service_healthy}
      upstream: {condition: service_healthy}

  # Kong's image has a user of its own, so the sockets are open to whoever mounts the node's volume.
  rate-limiter-2:
    <<: *server
    entrypoint: /usr/local/libexec/rate-limiting-go
    command: -socket /run/plugins/rate-limiting-go.socket -socket-mode 0666 -metrics-listen :9542
    ports: ["127.0.0.1:9543:9542"]
    volumes: ["sockets-2:/run/plugins"]

  backpressure-2:
    <<: *server
    entrypoint: /usr/local/libexec/backpressure-go
    command: -socket /run/plugins/backpressure-go.socket -socket-mode 0666 -metrics-listen :9542
    ports: ["127.0.0.1:9545:9542"]
    volumes: ["sockets-2:/run/plugins"]

  # `docker compose logs console` prints a link that signs you in.
  console:
    build: {context: ., dockerfile: kong/Dockerfile, target: server}
    entrypoint: ratelimitctl
    command: serve --listen 0.0.0.0:9546 --admin http://kong-1:8001
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    environment:
      RATE_LIMITING_REDIS_URL: redis://redis:6379
      RATE_LIMITING_API_TOKEN: ${RATE_LIMITING_API_TOKEN:-}
    ports: ["127.0.0.1:9546:9546"]
    depends_on:
      kong-1: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO/dev/null, "http://127.0.0.1:9546/openapi.json"]

  redis:
    image: redis:8
    # Without the append-only file, a crash would give every client a fresh quota.
    command: redis-server --appendonly yes
    restart: unless-stopped
    volumes: ["redis:/data"]
    ports: ["127.0.0.1:16379:6379"]
    healthcheck:
      <<: *health
      test: [CMD, redis-cli, ping]

  upstream:
    build: {context: ., dockerfile: kong/Dockerfile, target: upstream}
    command: -listen :8080
    restart: unless-stopped
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO-, "http://127.0.0.1:8080/"]

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./kong/monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./kong/monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO-, "http://127.0.0.1:9090/-/ready"]

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/dashboard.json
    volumes:
      - ./kong/monitoring/grafana/datasources.yml:/etc/grafana/provisioning/datasources/datasources.yml:ro
      - ./kong/monitoring/grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/dashboards.yml:ro
      - ./kong/monitoring/dashboard.json:/etc/grafana/dashboards/dashboard.json:ro
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO-, "http://127.0.0.1:3000/api/health"]

volumes:
  redis:
  sockets-2:
