rule_files: [alerts.yml]

scrape_configs:
  - job_name: pulmonode
    scrape_interval: 30s
    authorization:
      credentials_file: pulmonode.token # a token with the role "monitor", from the console's Access page
    static_configs:
      - targets: ["127.0.0.1:8104"]
