# A whole Prometheus config. If you have one, add the rule file and the job to it.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: longrein
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:9464"]
