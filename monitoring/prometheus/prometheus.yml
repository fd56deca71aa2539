global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: everclass
    # Only a caller with a key gets the names of classes. docker-compose.yml writes this file.
    authorization: {credentials_file: /tmp/scrape-key}
    # By DNS, so that every replica of a scaled service is found.
    dns_sd_configs:
      - {names: [service], type: A, port: 3000}
