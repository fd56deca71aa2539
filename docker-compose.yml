# docs/deploying.md explains this file. Every port is on loopback, and no secret has a default.
name: everclass

# A variable with no value here is passed on from .env, if it is set there.
x-everclass: &everclass
  EVERCLASS_REDIS_URL: ${EVERCLASS_REDIS_URL:-redis://:${REDIS_PASSWORD:-${S3_SECRET}}@redis:6379/0}
  EVERCLASS_BLOB_URL: ${EVERCLASS_BLOB_URL:-s3://everclass}
  # These have other names in .env, so that your shell's own AWS_* variables do not replace them.
  AWS_ENDPOINT: ${S3_ENDPOINT:-http://s3:8333}
  AWS_REGION: ${S3_REGION:-us-east-1}
  AWS_ACCESS_KEY_ID: &s3-key-id ${S3_KEY_ID:-everclass}
  AWS_SECRET_ACCESS_KEY: &s3-secret ${S3_SECRET:?copy .env.example to .env and fill it in}
  AWS_ALLOW_HTTP: "true"
  EVERCLASS_NAMESPACE:
  EVERCLASS_DEVICE:
  EVERCLASS_PRECISION:
  EVERCLASS_CORES:
  EVERCLASS_LOG_FORMAT:
  EVERCLASS_RECIPE:
  EVERCLASS_MAX_IMAGE_BYTES:
  EVERCLASS_MAX_IMAGE_PIXELS:
  EVERCLASS_MAX_LABEL_LENGTH:
  EVERCLASS_FEEDBACK_GROUP:
  EVERCLASS_FEEDBACK_WAIT_SECONDS:
  EVERCLASS_REVIEW_SIZE:
  EVERCLASS_REVIEW_BYTES:
  EVERCLASS_REVIEW_SECONDS:
  EVERCLASS_MAX_FORGETTING:
  EVERCLASS_LEASE_SECONDS:
  EVERCLASS_CACHE_GB:
  EVERCLASS_KEEP_VERSIONS:
  EVERCLASS_KEEP_BYTES:
  EVERCLASS_RETAIN:
  EVERCLASS_COLLECT_AFTER_SECONDS:

x-role: &role
  user: "10001"
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    redis: {condition: service_healthy}
    s3: {condition: service_healthy}

x-checks: &checks {interval: 5s, timeout: 5s, retries: 12}

services:
  redis:
    image: redis:7.4.12-alpine
    user: redis
    restart: unless-stopped
    stop_grace_period: 60s
    command: [redis-server, --dir, /data, --port, "6379", --appendonly, "yes",
              --appendfsync, always, --maxmemory-policy, noeviction,
              --requirepass, &redis-password "${REDIS_PASSWORD:-${S3_SECRET}}"]
    environment:
      REDISCLI_AUTH: *redis-password
    volumes: [redis:/data]
    healthcheck:
      <<: *checks
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]

  # SeaweedFS has no setting that syncs an S3 write or its index. This marks its volume so that the
  # kernel syncs every write there. SeaweedFS's own image has no chattr.
  s3-sync:
    image: python:3.11.14-slim-bookworm
    user: "1000"
    network_mode: none
    command: [sh, -c, "chattr -R +S /data && sync -f /data
                       || echo 'WARNING: a power cut can lose uploads: see docs/deploying.md'"]
    volumes: [s3:/data]

  s3:
    image: chrislusf/seaweedfs:4.18
    user: "1000"
    restart: unless-stopped
    stop_grace_period: 60s  # it waits 10 s, Docker's whole default, before it closes its volumes
    depends_on:
      s3-sync: {condition: service_completed_successfully}
    entrypoint: [weed]
    # It only marks a deletion. With this threshold, it compacts away any at its next round.
    # A round that took one volume at a time would pause for ten seconds after each.
    command: [server, -dir=/data, -ip=127.0.0.1, -ip.bind=127.0.0.1, -volume.max=0,
              -master.volumeSizeLimitMB=256, -master.garbageThreshold=0.000000001,
              -master.maxParallelVacuumPerServer=64,
              -s3, -s3.ip.bind=0.0.0.0, -s3.port=8333, -s3.port.iceberg=0]
    environment:
      AWS_ACCESS_KEY_ID: *s3-key-id
      AWS_SECRET_ACCESS_KEY: *s3-secret
    volumes: [s3:/data]
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  service:
    <<: *role
    build: {context: ., dockerfile: docker/serving.Dockerfile}
    command: [everclass, serve, --host, 0.0.0.0, --port, "3000"]
    environment:
      <<: *everclass
      EVERCLASS_API_KEY: ${EVERCLASS_API_KEY:?copy .env.example to .env and fill it in}
      EVERCLASS_SHUTDOWN_SECONDS: ${EVERCLASS_SHUTDOWN_SECONDS:-25}
      EVERCLASS_CLASSIFY_KEY:
      EVERCLASS_NO_AUTH:
      EVERCLASS_ALLOWED_ORIGINS:
      EVERCLASS_SERVICE_PROCESSES:
      EVERCLASS_MAX_WAITING_REQUESTS:
      EVERCLASS_LOADED_TOPS:
      EVERCLASS_IDLE_SECONDS:
      EVERCLASS_MAX_UPLOAD_BYTES:
      EVERCLASS_MAX_UNPACKED_BYTES:
      EVERCLASS_MAX_ENTRIES:
      FORWARDED_ALLOW_IPS:
    ports: ["127.0.0.1:${SERVICE_PORTS:-3000}:3000"]
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:3000/readyz')"]

  worker:
    cpu_shares: 128  # an eighth of the service's, so that learning gives way to requests
    <<: *role
    build:
      context: .
      dockerfile: docker/worker.Dockerfile
      args:
        TORCH_INDEX: ${TORCH_INDEX:-https://download.pytorch.org/whl/cpu}
    command: [everclass, worker]
    environment:
      <<: *everclass
      EVERCLASS_WORKER_NAME:
      EVERCLASS_MEMORY_BUDGET_GB:
      EVERCLASS_TRAINER_IDLE_SECONDS:
      EVERCLASS_WEBHOOK_URL:
      EVERCLASS_WEBHOOK_SECRET:
      HF_TOKEN:
      HF_ENDPOINT:
      HF_HUB_OFFLINE:
    volumes: [work:/var/lib/everclass]
    healthcheck:
      <<: *checks
      test: [CMD, everclass, worker, --check]
      interval: 30s
      timeout: 20s
      start_period: 10m  # the first start downloads and exports the backbone

  # docker compose run --rm --user "$(id -u)" tools backup /backups/everclass
  tools:
    <<: *role
    profiles: [tools]
    image: ${COMPOSE_PROJECT_NAME}-service  # the service's, so that both are always one release
    pull_policy: never
    restart: "no"
    entrypoint: [everclass]
    command: [--help]
    working_dir: /backups
    environment:
      <<: *everclass
      # With this always set, an s3:// backup never lands in the store that it is to outlive.
      BACKUP_AWS_REGION: ${BACKUP_AWS_REGION:-us-east-1}
      BACKUP_AWS_ENDPOINT:
      BACKUP_AWS_ALLOW_HTTP:
      BACKUP_AWS_ACCESS_KEY_ID:
      BACKUP_AWS_SECRET_ACCESS_KEY:
      BACKUP_AWS_SESSION_TOKEN:
    volumes:
      # If Docker made the folder, it would be root's.
      - {type: bind, source: "${BACKUP_FOLDER:-./backups}", target: /backups,
         bind: {create_host_path: false}}

  # It holds the names of classes, and would answer any web page, so it has no port on the host.
  prometheus:
    image: prom/prometheus:v3.5.0
    user: nobody
    restart: unless-stopped
    stop_grace_period: 60s
    # Prometheus takes a key only from a file.
    entrypoint: [sh, -c, 'printf %s "$$SCRAPE_KEY" > /tmp/scrape-key && exec prometheus "$$@"', --]
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus,
              --storage.tsdb.retention.time=90d, --web.cors.origin=none]
    environment:
      SCRAPE_KEY: ${EVERCLASS_METRICS_KEY:-${EVERCLASS_API_KEY}}
    volumes: ["./monitoring/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: grafana/grafana:12.1.1
    user: "472"
    restart: unless-stopped
    stop_grace_period: 30s
    depends_on:
      prometheus: {condition: service_healthy}
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?copy .env.example to .env and fill it in}
      GF_AUTH_ANONYMOUS_ENABLED: "true"  # to look, not to change
      # Any other host name is sent here, so a web page cannot read it by pointing its own name at it.
      GF_SERVER_ROOT_URL: http://localhost:3100
      GF_SERVER_DOMAIN: localhost
      GF_SERVER_ENFORCE_DOMAIN: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/learning.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
    volumes:
      - ./monitoring/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./monitoring/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3100:3000"]
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  redis:
  s3:
  work:
  prometheus:
  grafana:
