import { condaProgram } from './conda.js';
import { freePort, startDaemon } from './daemon.js';

export interface Jaeger {
  /** The web page and the search API. */
  url: string;
  /** Where spans go. conda-forge's Jaeger predates OTLP and takes Thrift. */
  collector: { protocol: 'otlp' | 'thrift'; url: string };
  stop(): Promise<void>;
}

/**
 * The Jaeger behind `OTEL_EXPORTER_OTLP_ENDPOINT` (its page is `JAEGER_URL`, else port 16686 of that host), else a
 * throw-away one from conda-forge, else undefined.
 */
export async function startJaeger(): Promise<Jaeger | undefined> {
  const endpoint = process.env.OTEL_EXPORTER_OTLP_ENDPOINT;
  if (endpoint) {
    return {
      url: process.env.JAEGER_URL ?? `http://${new URL(endpoint).hostname}:16686`,
      collector: { protocol: 'otlp', url: `${endpoint.replace(/\/$/, '')}/v1/traces` },
      stop: () => Promise.resolve(),
    };
  }

  const program = await condaProgram('jaeger-all-in-one=1.31', 'jaeger-all-in-one');
  if (!program) return undefined;
  console.error('Starting Jaeger...');

  const address = async (): Promise<string> => `127.0.0.1:${await freePort()}`;
  const [page, thrift, grpc] = [await address(), await address(), await address()];
  const args = [
    '--log-level=error',
    `--query.http-server.host-port=${page}`,
    `--collector.http-server.host-port=${thrift}`,
    `--collector.grpc-server.host-port=${grpc}`,
    `--reporter.grpc.host-port=${grpc}`,
  ];
  // Unused, but each would otherwise listen on every interface. The kernel picks their ports, some of which are UDP.
  for (const listener of [
    'admin.http.host-port',
    'http-server.host-port',
    'query.grpc-server.host-port',
    'processor.jaeger-binary.server-host-port',
    'processor.jaeger-compact.server-host-port',
    'processor.zipkin-compact.server-host-port',
  ]) {
    args.push(`--${listener}=127.0.0.1:0`);
  }

  const url = `http://${page}`;
  const daemon = await startDaemon(program, args, () => fetch(`${url}/api/services`), { JAEGER_DISABLED: 'true' });
  return { url, collector: { protocol: 'thrift', url: `http://${thrift}/api/traces` }, stop: () => daemon.kill() };
}
