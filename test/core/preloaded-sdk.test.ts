import { describe, expect, test } from 'vitest';
import { useDatabase } from '../support/database.js';
import { runProgram } from '../support/program.js';

const t = useDatabase();
const output = async (body) => (await runProgram(body, t.schema.url)).stdout;

describe('an SDK that registers through another copy of the OpenTelemetry API', () => {
  test.each(['1.9.0', '1.3.0'])('gets spans and metrics, if that copy is %s', async (apiVersion) => {
    const printed = await output(`
      const db = txbound.createDatabase(options);
      await withTransaction(() => {});
      forgetModules();
      const { join } = require('node:path');
      require(join(require.resolve('@opentelemetry/api'), '../version.js')).VERSION = '${apiVersion}';
      const { NodeSDK, tracing, metrics } = require('@opentelemetry/sdk-node');
      const spans = new tracing.InMemorySpanExporter();
      const reader = new (class extends metrics.MetricReader {})();
      const spanProcessors = [new tracing.SimpleSpanProcessor(spans)];
      new NodeSDK({ spanProcessors, metricReaders: [reader], logRecordProcessors: [], autoDetectResources: false }).start();

      await require('@opentelemetry/api').trace.getTracer('app').startActiveSpan('request', async (request) => {
        await withTransaction(() => db.query('DO 0'), { name: 'checkout' });
        const ours = spans.getFinishedSpans().filter((span) => span.spanContext().traceId === request.spanContext().traceId);
        console.log(ours.map(({ name }) => name).join());
      });
      console.log((await reader.collect()).resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics.map((metric) => metric.descriptor.name)).join());`);
    expect(printed).toMatch(/COMMIT,transaction checkout\n.*txbound\.transaction\.duration/);
  });
});
