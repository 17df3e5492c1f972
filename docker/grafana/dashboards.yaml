apiVersion: 1
providers:
  - name: smolder
    type: file
    options:
      path: /etc/grafana/dashboards
