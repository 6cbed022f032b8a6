# docs/guides/install-docker.md says how to use this.
name: berthage

services:
  server:
    image: ${BERTHAGE_IMAGE:-berthage}
    build: { context: ., dockerfile: deploy/Dockerfile }
    restart: unless-stopped
    init: true
    stop_grace_period: 30s
    # Whoever holds the engine's socket is root on the host anyway, and its group differs from host to host.
    user: '0:0'
    cap_drop: [ALL]
    cap_add: [DAC_OVERRIDE]
    env_file: [{ path: berthage.env, required: false }]
    environment:
      DATABASE_URL: postgres://berthage@postgres/berthage
      PGPASSWORD: &password ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env, for example to the output of "openssl rand -hex 24"}
      REDIS_URL: redis://redis
      BERTHAGE_RUNTIME: docker
      BERTHAGE_DOCKER_NETWORK: berthage-workers
      BERTHAGE_WORKER_API_URL: http://server:4820
    ports: ['${BERTHAGE_LISTEN:-127.0.0.1:4820}:4820']
    volumes: [server:/data, /var/run/docker.sock:/var/run/docker.sock]
    networks: [data, workers]
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
    healthcheck:
      test:
        [
          CMD,
          node,
          -e,
          "require('http').get('http://127.0.0.1:4820/readyz', (r) => process.exit(r.statusCode === 200 ? 0 : 1))",
        ]
      interval: 15s
      start_period: 10m

  postgres:
    image: ${POSTGRES_IMAGE:-postgres:17}
    restart: unless-stopped
    environment: { POSTGRES_USER: berthage, POSTGRES_PASSWORD: *password }
    volumes: [postgres:/var/lib/postgresql/data]
    networks: [data]
    healthcheck:
      # Over TCP, which the temporary server of a first start does not listen on.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=berthage]
      interval: 10s
      start_period: 5m

  # It holds nothing that matters, so it has no volume.
  redis:
    image: ${REDIS_IMAGE:-redis:7}
    restart: unless-stopped
    command: [redis-server, --save, '', --protected-mode, 'no']
    networks: [data]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 10s
      start_period: 1m

networks:
  data: { internal: true }
  workers: { name: berthage-workers }

volumes:
  server:
  postgres:
