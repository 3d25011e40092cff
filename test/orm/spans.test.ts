import { trace } from '@opentelemetry/api';
import { node, tracing } from '@opentelemetry/sdk-node';
import { withTransaction } from 'txbound';
import { describe, expect, test } from 'vitest';
import { failure, useDatabase } from '../support/database.js';
import { libraries } from './libraries/index.js';

const mysql = useDatabase();
const exporter = new tracing.InMemorySpanExporter();
new node.NodeTracerProvider({ spanProcessors: [new tracing.SimpleSpanProcessor(exporter)] }).register();

/** The spans of the trace that `work` makes, as `parent > child`, and the spans themselves. */
async function traced(work) {
  const traceId = await trace.getTracer('test').startActiveSpan('request', async (span) => {
    await work();
    span.end();
    return span.spanContext().traceId;
  });
  const spans = exporter.getFinishedSpans().filter((span) => span.spanContext().traceId === traceId);
  const nameOf = (context) => spans.find((span) => span.spanContext().spanId === context.spanId)?.name;
  const children = spans.filter((span) => span.parentSpanContext && span.name !== 'borrow');
  // Prisma names each table's schema.
  const edgeTo = (span) => `${nameOf(span.parentSpanContext)} > ${span.name.replace(`${mysql.schema.name}.`, '')}`;
  return { spans: children, edges: children.map(edgeTo) };
}

describe.each(libraries)('$label', ({ name, lacks, bind }) => {
  const own = `transaction ${name}`;
  /** Some libraries ask for the server's version before their first transaction. */
  async function open(options) {
    const q = await bind(mysql.open({ slowMs: Infinity, ...options }));
    await q.transaction((t) => t.ids());
    return q;
  }

  test('inside withTransaction, its statements are beneath that span', async () => {
    const q = await open();
    const { edges } = await traced(() => withTransaction(() => q.transaction((t) => t.insert(1)), { name: 'order' }));
    expect(edges).toEqual([
      ...(lacks.includes('callbacks') ? ['transaction order > SAVEPOINT'] : []),
      'transaction order > INSERT items',
      'transaction order > COMMIT',
      'request > transaction order',
    ]);
  });

  test("its own transactions are in their own requests' traces, with the thread id and no values", async () => {
    const q = await open({ poolSize: 1 });
    const [kept, undone, plain] = await Promise.all([
      traced(() => q.transaction((t) => t.insert(987654))),
      traced(() => failure(q.transaction((t) => t.bump(987654).then(() => Promise.reject(new Error('boom')))))),
      traced(() => q.ids()),
    ]);
    const end = [`request > ${own}`, ...(lacks.includes('callbacks') ? ['request > connection'] : [])];
    expect(kept.edges.sort()).toEqual([`${own} > INSERT items`, `${own} > COMMIT`, ...end].sort());
    expect(undone.edges.sort()).toEqual([`${own} > UPDATE items`, `${own} > ROLLBACK`, ...end].sort());
    expect(plain.edges).toContain('request > SELECT items');
    expect(undone.spans.find((span) => span.name === own).attributes['txbound.outcome']).toBe('rolled back');

    const [{ ID }] = await mysql.rows(
      'SELECT MAX(ID) AS ID FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND ID <> CONNECTION_ID()',
    );
    for (const { attributes } of [...kept.spans, ...undone.spans, ...plain.spans]) {
      expect(attributes['db.mysql.thread_id']).toBe(ID);
      expect(attributes['db.query.text'] ?? '').not.toContain('987654');
    }
  });
});
