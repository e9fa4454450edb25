# megusta with PostgreSQL as its live store, and HOME in a volume or in BUCKET.
# docs/install.md has the commands.
name: megusta

x-megusta: &megusta
  depends_on:
    database:
      condition: service_healthy

x-store: &store
  MEGUSTA_DATABASE: postgresql://megusta@database/megusta
  PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
  # With BUCKET=s3://NAME/PREFIX the volume is only a cache, and these four are passed on if they are set.
  MEGUSTA_HOME: ${BUCKET:-/var/lib/megusta/home}
  AWS_ENDPOINT_URL:
  AWS_DEFAULT_REGION:
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:

services:
  database:
    image: postgres:17
    environment:
      POSTGRES_USER: megusta
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which opens only once the first start has made the database.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, megusta]
      interval: 5s
      start_period: 1m
    restart: unless-stopped

  train:
    <<: *megusta
    profiles: [train]
    build:
      context: .
      target: training
    environment: *store
    volumes:
      - megusta:/var/lib/megusta
      - ${DATA:-./data}:/data:ro

  serve:
    <<: *megusta
    build:
      context: .
      target: serving
    environment:
      <<: *store
      MEGUSTA_API_KEY: ${MEGUSTA_API_KEY:?Set MEGUSTA_API_KEY}
    volumes:
      - megusta:/var/lib/megusta
    ports:
      - 127.0.0.1:8000:8000
    stop_grace_period: 30s # requests under way are given 25
    restart: unless-stopped

volumes:
  database:
  megusta:
