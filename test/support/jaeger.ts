import { expect, vi } from 'vitest';

/**
 * Waits until the Jaeger at `url` finds a trace of `service` with `tags` that `isComplete`, and returns its spans as
 * `{ name, id, traceId, parentId, tags }`.
 */
export function findTrace(url, service, tags, isComplete) {
  const query = new URLSearchParams({ service, tags: JSON.stringify(tags) });
  return vi.waitFor(
    async () => {
      const { data } = await (await fetch(`${url}/api/traces?${query}`)).json();
      const trace = (data ?? []).map(({ spans }) => spans.map(simplify)).find(isComplete);
      expect(trace, `a trace with ${query.get('tags')}`).toBeDefined();
      return trace;
    },
    { timeout: 20_000, interval: 200 },
  );
}

const simplify = ({ operationName, spanID, traceID, references, tags }) => ({
  name: operationName,
  id: spanID,
  traceId: traceID,
  parentId: references.find(({ refType }) => refType === 'CHILD_OF')?.spanID,
  tags: Object.fromEntries(tags.map(({ key, value }) => [key, value])),
});
