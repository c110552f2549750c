# A whole trial deployment, reachable from this machine only:  docker compose -f deploy/compose.yaml up --build
name: textsift

services:
  kafka:
    image: apache/kafka:4.1.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_NUM_PARTITIONS: 4
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: ["CMD", "/opt/kafka/bin/kafka-topics.sh", "--bootstrap-server", "kafka:19092", "--list"]
      interval: 10s
      retries: 12

  valkey:
    image: valkey/valkey:8.1
    command: ["valkey-server", "--save", "", "--maxmemory", "512mb", "--maxmemory-policy", "volatile-ttl"]
    restart: unless-stopped

  worker:
    build: ..
    command: ["run", "--config", "/etc/textsift/textsift.toml", "--bootstrap", "kafka:19092"]
    volumes: ["./worker:/etc/textsift:ro"]
    ports: ["127.0.0.1:9464:9464", "127.0.0.1:8080:8080"]
    depends_on: { kafka: { condition: service_healthy }, valkey: { condition: service_started } }
    restart: unless-stopped
    stop_grace_period: 20s

  # To sign in:  docker compose -f deploy/compose.yaml exec console textsift console add-user NAME --role admin
  console:
    build: ..
    command: ["console", "serve", "--config", "/etc/textsift/textsift.toml", "--bootstrap", "kafka:19092", "--host", "0.0.0.0"]
    environment:
      TEXTSIFT_CONSOLE__DATABASE: postgresql://textsift@postgres/textsift
    volumes: ["./worker:/etc/textsift:ro"]
    ports: ["127.0.0.1:8090:8090"]
    networks: [default, database]
    depends_on: { kafka: { condition: service_healthy }, postgres: { condition: service_healthy } }
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8090/readyz', timeout=10)"]
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: textsift
      POSTGRES_HOST_AUTH_METHOD: trust # it has no published port, and only the console is on its network
    networks: [database]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "textsift"]
      interval: 5s
      retries: 12

  producer:
    build: ..
    entrypoint: ["python", "/examples/producer.py", "kafka:19092", "--count", "400000"]
    volumes: ["../examples:/examples:ro"]
    depends_on: { kafka: { condition: service_healthy } }
    healthcheck: { disable: true }
    init: true

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes: ["./prometheus:/etc/prometheus:ro"]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/dashboards:ro
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/textsift.json
    ports: ["127.0.0.1:3000:3000"]

networks:
  database: { internal: true }
