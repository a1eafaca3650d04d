global:
  scrape_interval: 30s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: crosswarp
    scheme: https
    authorization:
      credentials_file: /run/secrets/crosswarp-token
    tls_config:
      ca_file: /run/secrets/crosswarp-ca
    static_configs:
      - targets: ["127.0.0.1:8470"]
