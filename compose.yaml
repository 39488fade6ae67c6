# A server with PostgreSQL as its record. docs/install.md says how to start it.
services:
  loom:
    build: .
    restart: unless-stopped
    environment:
      LOOM_DATABASE_URL: postgres://loom:${POSTGRES_PASSWORD:?set a password}@postgres/loom
    ports: ["127.0.0.1:7466:7466"]
    volumes: ["loom:/var/lib/loom"]
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: loom
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set a password}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=loom"]
      interval: 2s
      retries: 30

volumes:
  loom:
  postgres:
