import { unescape } from 'node:querystring';
import { z } from 'zod';
import type { Tag } from '../evidence/schema.js';

/** A long value is cut, perhaps within a character, and `unescape` takes that where `decodeURIComponent` throws. */
const encoded = z.string().transform((value) => unescape(value));

const fields = z.object({
  tx: z.string(),
  name: encoded.optional(),
  route: encoded.optional(),
  request_id: encoded.optional(),
  trace_id: encoded.optional(),
  max_age_ms: z.union([z.null(), z.literal('Infinity').transform(() => null), z.coerce.number().positive()]),
});

/** Anyone may set `@app_thread`. What is not a tag is ignored, since it could be a value of any kind. */
export function tagInVariable(value: string): Tag | undefined {
  try {
    return tagOf(JSON.parse(value));
  } catch {
    return undefined;
  }
}

export function tagInComment(sql: string | null | undefined): Tag | undefined {
  const comment = sql?.match(/^\/\*(max_age_ms='[^*]*)\*\//)?.[1];
  if (!comment) return undefined;
  return tagOf(
    Object.fromEntries([...comment.matchAll(/(?:^|,)(\w+)='([^']*)'/g)].map(([, key, value]) => [key, value])),
  );
}

function tagOf(input: unknown): Tag | undefined {
  const { data } = fields.safeParse(input);
  if (!data) return undefined;
  const { tx: id, name, route, request_id: requestId, trace_id: traceId, max_age_ms: maxAgeMs } = data;
  return { id, name, route, requestId, traceId, maxAgeMs };
}
