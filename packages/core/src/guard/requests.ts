import { errorMonitor } from 'node:events';
import { Agent, ClientRequest, OutgoingMessage, Server } from 'node:http';
import { Agent as HttpsAgent } from 'node:https';
import { isIPv6 } from 'node:net';

/** Runs on the stack of the code that makes the request, before any agent or socket has seen it. */
type Listener = (request: ClientRequest) => void;

/** `@types/node` lacks the request's agent, and the undocumented method that it is handed to. */
type Request = ClientRequest & { readonly agent?: object };
type AddRequest = (this: unknown, request: ClientRequest, ...rest: unknown[]) => void;

/** Returns false if the hook must stay, because another has been put round it since. */
type Unhook = () => boolean;

/** Those that may refuse a request, by throwing, come first. The others hear only of requests that go ahead. */
const listeners = { refuse: new Set<Listener>(), notice: new Set<Listener>() };
/** For each host, how many requests wait for a socket from an agent that may open a tunnel for them. */
const awaitingSocket = new Map<string, number>();
let unhook: Unhook | undefined;

/** Calls `listener` for each `http` and `https` request, whatever its agent, and if it has none. Returns the undo. */
export function beforeEachRequest(purpose: keyof typeof listeners, listener: Listener): () => void {
  unhook ??= hookConstructor();
  listeners[purpose].add(listener);
  return () => {
    listeners[purpose].delete(listener);
    if (listeners.refuse.size + listeners.notice.size === 0 && unhook?.()) unhook = undefined;
  };
}

/** Where the request is meant to arrive, which is not where it connects if it goes through a proxy. */
export function targetOf(request: ClientRequest): URL {
  const { method, path, protocol, host } = request;
  const candidates = [
    method === 'CONNECT' ? `${path.endsWith(':443') ? 'https' : 'http'}://${path}` : path,
    `${protocol}//${String(request.getHeader('host') ?? '')}`,
    `${protocol}//${isIPv6(host) ? `[${host}]` : host}`,
  ];
  return candidates.map((text) => URL.parse(text)).find((url) => url?.host) ?? new URL('http://unknown-host');
}

/** Calls `ended`, perhaps more than once. A request that never got a socket fails or is destroyed with no `close`. */
export function whenEnded(request: ClientRequest, ended: () => void): void {
  const { destroy } = request;
  request.once('close', ended).once(errorMonitor, ended);
  request.destroy = (error?: Error): ClientRequest => {
    ended();
    return destroy.call(request, error);
  };
}

/**
 * An agent need not extend `http.Agent`, and Node's channels speak only after the agent has started to connect. What
 * all requests share is their constructor, which sets one private property just before it turns to the agent.
 */
function hookConstructor(): Unhook {
  // A server has the same property, and making one opens nothing.
  const key = Object.getOwnPropertySymbols(new Server()).find(({ description }) => description === 'kUniqueHeaders');
  if (!key) return hookAgents();
  let prototype: object = ClientRequest.prototype;
  // A mocking library may have put a subclass in the place of ClientRequest.
  while (Object.getPrototypeOf(prototype) instanceof OutgoingMessage) prototype = Object.getPrototypeOf(prototype);
  const ofOtherCopy = Object.getOwnPropertyDescriptor(prototype, key)?.set;
  return hook(prototype, key, {
    set(this: ClientRequest, value: unknown): void {
      Object.defineProperty(this, key, { value, writable: true, enumerable: true, configurable: true });
      ofOtherCopy?.call(this, value);
      announce(this);
    },
  });
}

/** For a runtime without that property. It misses agents with an `addRequest` of their own. */
function hookAgents(): Unhook {
  const agent = Agent.prototype as unknown as { addRequest: AddRequest };
  const { addRequest } = agent;
  const value: AddRequest = function (request, ...rest) {
    announce(request);
    addRequest.call(this, request, ...rest);
  };
  return hook(agent, 'addRequest', { value });
}

function hook(owner: object, key: PropertyKey, ours: PropertyDescriptor): Unhook {
  const former = Object.getOwnPropertyDescriptor(owner, key);
  Object.defineProperty(owner, key, { ...ours, configurable: true });
  return () => {
    const current = Object.getOwnPropertyDescriptor(owner, key);
    if (current?.set !== ours.set || current?.value !== ours.value) return false;
    return former ? Reflect.defineProperty(owner, key, former) : Reflect.deleteProperty(owner, key);
  };
}

function announce(request: Request): void {
  // An agent's tunnel is part of a request that has been judged. It may be opened later, in another caller's context.
  if (request.method === 'CONNECT' && awaitingSocket.has(targetOf(request).host)) return;
  for (const listener of listeners.refuse) listener(request);
  for (const listener of listeners.notice) listener(request);
  const kind = request.agent?.constructor;
  if (request.agent && kind !== Agent && kind !== HttpsAgent) countUntilSocket(request);
}

function countUntilSocket(request: ClientRequest): void {
  const { host } = targetOf(request);
  let counted = true;
  const uncount = (): void => {
    const left = (awaitingSocket.get(host) ?? 0) - Number(counted);
    counted = false;
    if (left > 0) awaitingSocket.set(host, left);
    else awaitingSocket.delete(host);
  };
  awaitingSocket.set(host, (awaitingSocket.get(host) ?? 0) + 1);
  request.once('socket', uncount).once('close', uncount).once(errorMonitor, uncount);
}
