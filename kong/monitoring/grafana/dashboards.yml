apiVersion: 1
providers:
  - name: rate-limiting-go
    type: file
    options: {path: /etc/grafana/dashboards}
