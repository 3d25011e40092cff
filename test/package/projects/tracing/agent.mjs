// An SDK of 2023 with its own copy of the API, as a platform's agent would preload it.
import api from '@opentelemetry/api';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { NodeTracerProvider } from '@opentelemetry/sdk-trace-node';

const tracers = new NodeTracerProvider();
tracers.addSpanProcessor({
  onStart() {},
  onEnd: ({ name, parentSpanId }) => console.log(`span ${name}${parentSpanId ? ', in a parent' : ''}`),
});
tracers.register();

const reader = new MetricReader();
const meters = new MeterProvider();
meters.addMetricReader(reader);
api.metrics.setGlobalMeterProvider(meters);

process.once('beforeExit', async () => {
  const { scopeMetrics } = (await reader.collect()).resourceMetrics;
  for (const { descriptor } of scopeMetrics.flatMap(({ metrics }) => metrics)) console.log(`metric ${descriptor.name}`);
});
