import { ROOT_CONTEXT } from '@opentelemetry/api';
import type { Context, ContextManager, MeterProvider, TracerProvider } from '@opentelemetry/api';

/** What an OpenTelemetry SDK has registered. Every 1.x copy of the API keeps it in the same place and shape. */
export interface Sdk {
  readonly trace?: TracerProvider;
  readonly metrics?: MeterProvider;
  readonly context?: ContextManager;
}

const REGISTERED = Symbol.for('opentelemetry.js.api.1');

/** Not through the API, which ignores an SDK that registered with an older copy, as a preloaded agent often has. */
export function sdk(): Sdk | undefined {
  return (globalThis as { [REGISTERED]?: Sdk })[REGISTERED];
}

export function activeContext(): Context {
  return sdk()?.context?.active() ?? ROOT_CONTEXT;
}
