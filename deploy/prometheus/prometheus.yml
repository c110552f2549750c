global:
  scrape_interval: 10s
  evaluation_interval: 10s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: textsift
    static_configs:
      - targets: ["worker:9464"]
  - job_name: textsift-console
    static_configs:
      - targets: ["console:8090"]
