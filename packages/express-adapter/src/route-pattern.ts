import type { Application, Request } from 'express';
import { matchedPrefix, mountPattern, type Layer, type Router } from './layer.js';

/** The layers that mount one router in the next, from an application's own router down to a route's. */
type Chain = readonly Layer[];

/** Stands for a mount path that cannot be found, such as that of a router which a function picks for each request. */
const UNKNOWN_MOUNT = '/*';

const chainsByRoute = new WeakMap<object, readonly Chain[]>();

/**
 * Such as `/shops/:shop/orders/:id`. Express keeps only the last router's part as a pattern, and `baseUrl` is the
 * client's own text, so the rest is looked up in the routers.
 */
export function routePattern(route: { path: unknown }, req: Request): string {
  const mount = mountOf(route, req);
  return mount && route.path === '/' ? mount : mount + String(route.path);
}

function mountOf(route: object, { app, baseUrl, originalUrl }: Request): string {
  const appMount = app.path().replace(/\/+/g, '/').replace(/\/$/, '');
  // Error middleware runs after the routers have unwound `baseUrl`.
  const path = dropSegments(baseUrl || originalUrl.replace(/\?.*/, ''), appMount);

  // One router can be mounted in several places. The chain that explains most of the path is the one that was taken.
  let best: { pattern: string; rest: string } | undefined;
  for (const chain of chainsTo(route, app)) {
    const followed = follow(chain, path);
    if (followed && (!best || followed.rest.length < best.rest.length)) best = followed;
  }
  if (!baseUrl) return appMount + (best?.pattern ?? '');
  return appMount + (best?.rest === '' ? best.pattern : UNKNOWN_MOUNT);
}

function dropSegments(path: string, pattern: string): string {
  return pattern
    ? path
        .split('/')
        .toSpliced(1, pattern.split('/').length - 1)
        .join('/')
    : path;
}

function follow(chain: Chain, path: string): { pattern: string; rest: string } | undefined {
  let pattern = '';
  let rest = path;
  for (const layer of chain) {
    const prefix = matchedPrefix(layer, rest);
    if (prefix === undefined) return undefined;
    if (prefix !== '') pattern += mountPattern(layer, prefix);
    rest = rest.slice(prefix.length);
  }
  return { pattern, rest };
}

function chainsTo(route: object, app: Application): readonly Chain[] {
  let chains = chainsByRoute.get(route);
  if (!chains) {
    // Express 4 has `_router`, and throws when `router` is read.
    const root = (app._router ?? app.router) as Router;
    chainsByRoute.set(route, (chains = [...search(root, route, [])]));
  }
  return chains;
}

function* search(router: Router, route: object, chain: Chain): Generator<Chain> {
  for (const layer of router.stack) {
    if (layer.route === route) yield chain;
    const isRouter = Array.isArray(layer.handle.stack);
    if (isRouter && !chain.includes(layer)) yield* search(layer.handle as Router, route, [...chain, layer]);
  }
}
