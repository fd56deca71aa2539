apiVersion: 1
providers:
  - name: everclass
    type: file
    options: {path: /etc/grafana/dashboards}
