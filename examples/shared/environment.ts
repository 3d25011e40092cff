import { createSchema, startJaeger, startMysql, type Jaeger, type Schema } from '@txbound/servers';

export interface Environment {
  /** An empty database, with one account for the service and one that can see the whole server. */
  readonly schema: Schema;
  readonly jaeger: Jaeger | undefined;
  stop(): Promise<void>;
}

/** The servers that an example needs: those that the environment names, else throw-away ones. */
export async function startEnvironment(): Promise<Environment> {
  const mysql = await startMysql();
  const schema = await createSchema(mysql);
  const jaeger = await startJaeger();
  if (!jaeger) {
    console.error(
      'No Jaeger, so no traces. To get one, install micromamba, or run `docker compose up -d jaeger` and set ' +
        'OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318.',
    );
  }
  return {
    schema,
    jaeger,
    async stop() {
      await schema.drop();
      await Promise.all([mysql.stop(), jaeger?.stop()]);
    },
  };
}
