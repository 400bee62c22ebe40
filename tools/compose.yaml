# A server for a team: Postgres, `kbfs serve` and a TLS proxy. docs/containers.md says how to run it.
name: kbfs

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: kbfs
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?make one with openssl rand -hex 24}
    volumes: ["store:/var/lib/postgresql/data"]
    networks: [store]
    healthcheck:
      # Over TCP, since the server that sets up a new volume listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=kbfs]
      interval: 5s
      retries: 20

  kbfs:
    build: {context: .., dockerfile: tools/Dockerfile, target: server}
    restart: unless-stopped
    command: ["--public-url=https://${KBFS_HOST:?give the server's host name}"]
    environment:
      KBFS_DATABASE_URL: postgresql://kbfs@postgres/kbfs
      PGPASSWORD: ${POSTGRES_PASSWORD}
      KBFS_SERVE_TOKEN: ${KBFS_SERVE_TOKEN:?make one with openssl rand -hex 24}
    cap_drop: [ALL]
    stop_grace_period: 15s # it finishes its requests first
    networks: [store, default]
    depends_on:
      postgres: {condition: service_healthy}

  proxy:
    image: caddy:2
    restart: unless-stopped
    command: [caddy, reverse-proxy, "--from=${KBFS_HOST}", "--to=kbfs:8642"]
    ports: ["80:80", "443:443"]
    volumes: ["certificates:/data"]
    depends_on: [kbfs]

networks:
  store: {internal: true}

volumes:
  store:
  certificates:
