import type { ServerResponse } from 'node:http';
import { currentContext, type Context } from '../context.js';
import { dropOutput, OUTPUT_METHODS } from './held-response.js';
import { Visit } from './visit.js';

const HEADER_METHODS = ['setHeader', 'setHeaders', 'appendHeader', 'removeHeader', 'writeHead'];
const METHODS = new Set([...HEADER_METHODS, ...OUTPUT_METHODS, 'destroy']);

/**
 * After a failure the handler may still be running, on the same response as the error middleware. From here on its
 * calls do nothing. They are known by their async context, `handler`.
 *
 * A callback can lose its context. Such calls are harmless once the error has been sent, and before that, if the
 * handler `mayStillAnswer`, they cannot make the status a success.
 */
export function muteLateOutput(
  res: ServerResponse,
  handler: Context['request'],
  visit: Visit,
  mayStillAnswer: boolean,
): void {
  const isFrom = (request: Context['request']): boolean => currentContext(true).request === request;

  let status = mayStillAnswer && !res.headersSent ? 500 : res.statusCode;
  Object.defineProperty(res, 'statusCode', {
    configurable: true,
    enumerable: true,
    get: () => status,
    set(value: number) {
      if (isFrom(handler) || res.headersSent) return;
      if (mayStillAnswer && value < 400 && Visit.current !== visit) return;
      status = value;
      // An HTTP/2 response keeps its status behind a setter.
      Reflect.set(Object.getPrototypeOf(res) as object, 'statusCode', value, res);
    },
  });
  res.statusCode = status;

  let ended = false;
  const isLate = (method: string): boolean => {
    if (isFrom(handler)) return true;
    return HEADER_METHODS.includes(method) ? res.headersSent : ended && method !== 'destroy';
  };
  const methods = res as unknown as Record<string, (...args: unknown[]) => unknown>;
  for (const method of METHODS) {
    const original = methods[method]!;
    methods[method] = (...args) => {
      if (isLate(method)) return dropOutput(res, method, args);
      if (method === 'writeHead') {
        res.statusCode = Number(args[0]);
        args[0] = status;
      }
      const result = Reflect.apply(original, res, args);
      ended ||= method === 'end';
      return result;
    };
  }
}
