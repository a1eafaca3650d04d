apiVersion: 1
providers:
  - name: Crosswarp
    folder: Crosswarp
    type: file
    options:
      path: /etc/grafana/dashboards/crosswarp
