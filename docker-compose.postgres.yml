# Puts the two Kong nodes on Postgres, which `deck gateway sync` and writes to the Admin API need.
#
#   docker compose -f docker-compose.yml -f docker-compose.postgres.yml up --build --wait
#   deck gateway sync kong/kong.yml

x-database: &database
  KONG_DATABASE: postgres
  KONG_PG_HOST: postgres
  KONG_PG_USER: kong
  KONG_PG_PASSWORD: kong

x-kong: &kong
  environment:
    <<: *database
    KONG_DECLARATIVE_CONFIG: ""
  depends_on:
    migrations: {condition: service_completed_successfully}

services:
  kong-1: *kong
  kong-2: *kong

  migrations:
    image: kong:3.9.3
    command: kong migrations bootstrap
    environment:
      <<: *database
      KONG_ANONYMOUS_REPORTS: "off"
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: kong
      POSTGRES_PASSWORD: kong
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the server that initialises the database listens only on its socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, kong]
      interval: 2s
      start_period: 60s

volumes:
  postgres:
