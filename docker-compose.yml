# A cluster on one Docker host. `make .env` generates the passwords; see docs/deploying.md.
name: xtimer

# Unlike Docker's default, this driver keeps at most 100 MB of a container's output.
x-logging: &logging
  driver: local

x-role: &role
  # `migrate` builds it. Several services that build one tag at once can fail.
  image: xtimer:local
  pull_policy: never
  restart: unless-stopped
  logging: *logging
  # Calls in flight get 30 s to end.
  stop_grace_period: 45s
  # Further XTIMER_* settings go in the same file.
  env_file:
    - path: .env
      required: false
  environment:
    XTIMER_DATABASE_URL: mysql://xtimer:${XTIMER_MYSQL_PASSWORD:?run make .env}@mysql:3306/xtimer
    XTIMER_BROKER_URL: redis://:${XTIMER_REDIS_PASSWORD:?run make .env}@redis:6379/0
    XTIMER_SECRET_KEY: ${XTIMER_SECRET_KEY:?run make .env}
    XTIMER_FLOWER_PASSWORD: ${XTIMER_FLOWER_PASSWORD:?run make .env}
    XTIMER_PUBLIC_URL: ${XTIMER_PUBLIC_URL:-http://localhost:8000}
    XTIMER_FLOWER_URL: ${XTIMER_FLOWER_URL:-http://localhost:5555}
  # Compose stops every container of an old image before it starts any, so `migrate` finds no role running.
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_healthy

x-often: &often
  interval: 30s
  timeout: 20s
  start_period: 60s
  start_interval: 3s

services:
  mysql:
    image: mysql:8.4
    restart: unless-stopped
    logging: *logging
    command:
      - --innodb-buffer-pool-size=1G
      - --innodb-redo-log-capacity=1G
      - --max-connections=500
      # No replica reads it, and MySQL would keep 30 days of it, which is far more than the tables hold.
      - --skip-log-bin
    environment:
      MYSQL_DATABASE: xtimer
      MYSQL_USER: xtimer
      MYSQL_PASSWORD: ${XTIMER_MYSQL_PASSWORD:?run make .env}
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
    volumes: [mysql:/var/lib/mysql]
    healthcheck:
      <<: *often
      # Over TCP, which the server opens only once it is set up.
      test: [CMD-SHELL, 'MYSQL_PWD="$$MYSQL_PASSWORD" mysql -h 127.0.0.1 -u xtimer -e "SELECT 1" xtimer']
      start_period: 180s

  redis:
    image: redis:7
    restart: unless-stopped
    logging: *logging
    # Losing its messages loses no timer, so it needs no disk.
    command: [redis-server, --save, "", --requirepass, "${XTIMER_REDIS_PASSWORD:?run make .env}"]
    environment:
      REDISCLI_AUTH: ${XTIMER_REDIS_PASSWORD:?run make .env}
    healthcheck:
      <<: *often
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]

  migrate:
    <<: *role
    build:
      context: .
      args:
        EXTRAS: ${IMAGE_EXTRAS:-mysql}
        PLUGINS: ${IMAGE_PLUGINS:-}
    command: [migrate]
    restart: "no"
    depends_on:
      mysql:
        condition: service_healthy

  web:
    <<: *role
    command: [web, --host, 0.0.0.0, --port, "8000", --processes, "2"]
    ports: ["${XTIMER_BIND:-127.0.0.1}:8000:8000"]
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]

  dispatcher:
    <<: *role
    command: [dispatch]
    deploy: {replicas: 2}
    healthcheck:
      <<: *often
      test: [CMD, xtimer, alive, dispatcher]

  worker:
    <<: *role
    command: [work]
    deploy: {replicas: 2}
    healthcheck:
      <<: *often
      test: [CMD, xtimer, alive, worker]

  beat:
    <<: *role
    command: [beat]
    healthcheck:
      <<: *often
      test: [CMD, xtimer, alive, beat]

  flower:
    <<: *role
    command: [flower, --host, 0.0.0.0, --port, "5555"]
    ports: ["${XTIMER_BIND:-127.0.0.1}:5555:5555"]
    healthcheck:
      <<: *often
      test: [CMD, xtimer, alive, flower]

volumes:
  mysql:
