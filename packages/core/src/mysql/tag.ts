import { memoize } from '../memoize.js';

/** Who is using a session. */
export interface Tag {
  readonly id: string;
  readonly name: string | undefined;
  readonly route: string | undefined;
  readonly requestId: string | undefined;
  readonly traceId: string | undefined;
  /** `Infinity` for no limit. */
  readonly maxAgeMs: number;
}

/** Of one encoded value. A whole comment then fits in the 1,024 bytes that performance_schema keeps of a statement. */
const LONGEST_VALUE = 160;

/**
 * Percent-encodes everything outside `plain`. The result is ASCII with no quote, backslash, `*` or `?`, so it means the
 * same under every character set and `sql_mode`, and can neither end its string or comment nor act as a placeholder.
 */
function encoder(plain: string): (value: string) => string {
  const special = new RegExp(`[^${plain}]`, 'gu');
  const escape = (character: string): string =>
    Buffer.from(character).toString('hex').toUpperCase().replace(/../g, '%$&');
  return (value) => {
    const encoded = value.replace(special, escape);
    return encoded.length > LONGEST_VALUE ? encoded.slice(0, LONGEST_VALUE).replace(/%.?$/, '') : encoded;
  };
}

const forVariable = encoder(String.raw`\w .:/(){}@+=,-`);
const forComment = encoder(String.raw`\w.-`);
// Routes and names recur, and are slow to encode.
const [nameForVariable, nameForComment] = [memoize(forVariable), memoize(forComment)];

/** The value of `@app_thread`: JSON, so that SQL alone can take it apart. */
export function tagVariable({ id, name, route, requestId, traceId, maxAgeMs }: Tag): string {
  return (
    `{"tx":"${id}"` +
    (name ? `,"name":"${nameForVariable(name)}"` : '') +
    (route ? `,"route":"${nameForVariable(route)}"` : '') +
    (requestId ? `,"request_id":"${forVariable(requestId)}"` : '') +
    (traceId ? `,"trace_id":"${forVariable(traceId)}"` : '') +
    `,"max_age_ms":${maxAgeMs === Infinity ? 'null' : maxAgeMs}}`
  );
}

/** An sqlcommenter comment. It goes before the statement, where the server's length limits cannot cut it off. */
export function tagComment({ id, name, route, requestId, traceId, maxAgeMs }: Tag): string {
  return (
    `/*max_age_ms='${maxAgeMs}'` +
    (name ? `,name='${nameForComment(name)}'` : '') +
    (requestId ? `,request_id='${forComment(requestId)}'` : '') +
    (route ? `,route='${nameForComment(route)}'` : '') +
    (traceId ? `,trace_id='${forComment(traceId)}'` : '') +
    `,tx='${id}'*/ `
  );
}
