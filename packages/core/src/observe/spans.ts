import { createContextKey, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import type { Attributes, Context, Span as OtelSpan, Tracer, TracerProvider } from '@opentelemetry/api';
import { withoutContext, type Request } from '../context/frame.js';
import { errorType } from '../errors.js';
import { activeContext, sdk } from './sdk.js';

export type { Attributes };

const SUPPRESS_TRACING = createContextKey('OpenTelemetry SDK Context Key SUPPRESS_TRACING');

let current: { provider: TracerProvider; tracer: Tracer } | undefined;

/** Undefined while there is no SDK. One may start, or be replaced, at any time. */
function currentTracer(): Tracer | undefined {
  const provider = sdk()?.trace;
  if (!provider) return undefined;
  if (current?.provider !== provider) current = { provider, tracer: provider.getTracer('txbound') };
  return current.tracer;
}

/**
 * A span that is being recorded. Where none is, callers hold `undefined`, and `span?.` skips the work of making
 * attributes. Parents are always explicit, because mysql2's callbacks run in other requests' contexts.
 */
export class Span {
  readonly #span: OtelSpan;
  readonly #parent: Context;
  #ownContext: Context | undefined;

  private constructor(span: OtelSpan, parent: Context) {
    this.#span = span;
    this.#parent = parent;
  }

  /** Made on demand, since most spans have no children. */
  get #context(): Context {
    return (this.#ownContext ??= trace.setSpan(this.#parent, this.#span));
  }

  /** A child of the caller's active span. */
  static start(name: string, kind: 'client' | 'internal'): Span | undefined {
    return Span.#under(activeContext(), name, kind);
  }

  static #under(parent: Context, name: string, kind: 'client' | 'internal'): Span | undefined {
    const span = currentTracer()?.startSpan(name, kind === 'client' ? CLIENT : undefined, parent);
    return span?.isRecording() ? new Span(span, parent) : undefined;
  }

  get traceId(): string {
    return this.#span.spanContext().traceId;
  }

  child(name: string, kind: 'client' | 'internal'): Span | undefined {
    return Span.#under(this.#context, name, kind);
  }

  /** Makes this the parent of the spans that `fn` starts. */
  activate<T>(fn: () => T): T {
    const manager = sdk()?.context;
    return manager ? manager.with(this.#context, fn) : fn();
  }

  rename(name: string): this {
    this.#span.updateName(name);
    return this;
  }

  set(attributes: Attributes): this {
    this.#span.setAttributes(attributes);
    return this;
  }

  /** A failure is recorded by its type alone: MySQL's messages quote values. */
  end(failure?: { readonly error: unknown }): void {
    if (failure) {
      this.#span.setAttribute('error.type', errorType(failure.error));
      this.#span.setStatus({ code: SpanStatusCode.ERROR });
    }
    // An exporter may send from inside end(), and that is not the transaction's doing.
    withoutContext(() => this.#span.end());
  }
}

const CLIENT = { kind: SpanKind.CLIENT };

export function startTransactionSpan(name: string, id: string, request: Request | undefined): Span | undefined {
  return Span.start('transaction', 'internal')
    ?.rename(`transaction ${name}`)
    .set(ownerAttributes(name, id, request));
}

export function ownerAttributes(name: string, id: string, request: Request | undefined): Attributes {
  return {
    'txbound.id': id,
    'txbound.name': name,
    'txbound.route': request?.route,
    'txbound.request_id': request?.requestId,
  };
}

/** OpenTelemetry's exporters mark the context in which they send. */
export function isExportingTelemetry(): boolean {
  return activeContext().getValue(SUPPRESS_TRACING) === true;
}
