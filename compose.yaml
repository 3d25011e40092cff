# Servers for `npm start` and `npm test` on a machine with Docker:
#   docker compose up -d --wait
#   export MYSQL_URL='mysql://root:txbound@127.0.0.1:3306?allowPublicKeyRetrieval=true'
#   export OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318
services:
  mysql:
    image: mysql:8.4
    command: --max-connections=500
    environment:
      MYSQL_ROOT_PASSWORD: txbound
    ports: ['127.0.0.1:3306:3306']
    healthcheck:
      test: mysqladmin ping --host=127.0.0.1 --password=txbound
      interval: 2s
      retries: 60
  jaeger:
    image: jaegertracing/jaeger:latest
    ports: ['127.0.0.1:16686:16686', '127.0.0.1:4318:4318']
