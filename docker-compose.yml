# The orders app on Postgres and Redis, with an API and two workers: docker compose up --build
# The default password and key are for one's own machine, which is why every port is on loopback.
# On Kafka: ONCEWARD_TRANSPORT=kafka docker compose --profile kafka up --build
name: onceward

x-environment: &environment
  DATABASE_URL: postgres://onceward:${POSTGRES_PASSWORD:-onceward}@postgres:5432/onceward
  REDIS_URL: redis://redis:6379
  KAFKA_BROKERS: kafka:19092
  ONCEWARD_TRANSPORT: ${ONCEWARD_TRANSPORT:-bullmq}

x-service: &service
  build: .
  init: true
  restart: unless-stopped
  # Longer than the 10 s that a worker takes to drain.
  stop_grace_period: 20s
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_healthy }
  healthcheck:
    test:
      - CMD
      - node
      - -e
      - "fetch('http://127.0.0.1:' + (process.env.ONCEWARD_ADMIN_PORT ?? process.env.PORT) + '/readyz').then((answer) => process.exit(answer.ok ? 0 : 1))"
    interval: 10s
    timeout: 5s
    start_period: 20s

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: onceward
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-onceward}
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the image's first start runs a passing server on the Unix socket alone.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, onceward]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:${REDIS_PORT:-6379}:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      retries: 30

  kafka:
    image: apache/kafka:4.1.1
    profiles: [kafka]
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]

  migrate:
    build: .
    command: [migrate, workers/orders/app.ts]
    environment: *environment
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }

  api:
    <<: *service
    command: [serve, workers/orders/app.ts]
    environment:
      <<: *environment
      HOST: 0.0.0.0
      PORT: 3000
      ONCEWARD_API_KEYS: ${ONCEWARD_API_KEYS:-demo:local-demo-key-change-me}
    ports: ["127.0.0.1:${PORT:-3000}:3000"]

  worker:
    <<: *service
    command: [work, workers/orders/app.ts]
    environment:
      <<: *environment
      ONCEWARD_ADMIN_PORT: 3001
    deploy:
      replicas: 2

volumes:
  kafka:
  postgres:
  redis:
