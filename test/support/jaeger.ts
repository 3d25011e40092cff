import { startJaeger } from '@txbound/servers';
import { afterAll, beforeAll, expect, vi } from 'vitest';

/** Gives a test file a Jaeger: `url`, `collector`, and `findTrace`. */
export function useJaeger() {
  const fixture = {
    /**
     * Waits until Jaeger's search finds a trace of `service` with `tags` that `isComplete`, and returns its spans as
     * `{ name, id, traceId, parentId, tags }`.
     */
    findTrace: (service, tags, isComplete = () => true) =>
      vi.waitFor(
        async () => {
          const query = new URLSearchParams({ service, tags: JSON.stringify(tags) });
          const { data } = await (await fetch(`${fixture.url}/api/traces?${query}`)).json();
          const trace = (data ?? []).map(({ spans }) => spans.map(simplify)).find(isComplete);
          expect(trace, `a trace with ${query.get('tags')}`).toBeDefined();
          return trace;
        },
        { timeout: 20_000, interval: 200 },
      ),
  };
  beforeAll(async () => {
    const jaeger = await startJaeger();
    if (!jaeger) throw new Error('This test needs Jaeger: install micromamba, or set OTEL_EXPORTER_OTLP_ENDPOINT.');
    Object.assign(fixture, jaeger);
  });
  afterAll(() => fixture.stop?.());
  return fixture;
}

const simplify = ({ operationName, spanID, traceID, references, tags }) => ({
  name: operationName,
  id: spanID,
  traceId: traceID,
  parentId: references.find(({ refType }) => refType === 'CHILD_OF')?.spanID,
  tags: Object.fromEntries(tags.map(({ key, value }) => [key, value])),
});
