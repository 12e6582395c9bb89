# Prometheus in the compose stack.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: rate-limiting-go
    static_configs:
      - targets: ["kong-1:9542", "rate-limiter-2:9542"]
  - job_name: backpressure-go
    static_configs:
      - targets: ["kong-1:9544", "backpressure-2:9542"]
