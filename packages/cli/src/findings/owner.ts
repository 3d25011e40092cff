import type { Holder, Session, Snapshot } from '../evidence/schema.js';
import { present } from '../lists.js';
import type { Suspect } from './scene.js';

export interface Owner {
  readonly service?: string | undefined;
  readonly user?: string | undefined;
  /** As the server sees it. */
  readonly host?: string | undefined;
  /** `host:pid:worker thread id` for txbound, and the pid for drivers that send one. */
  readonly process?: string | undefined;
  readonly pool?: string | undefined;
  readonly name?: string | undefined;
  readonly route?: string | undefined;
  readonly requestId?: string | undefined;
  readonly traceId?: string | undefined;
  readonly traceUrl?: string | undefined;
  readonly callSite?: string | undefined;
}

export function clientOf({ service, user, host, process, pool }: Session): Owner {
  return { service, user, host, process, pool };
}

export function ownerOf(session: Suspect): Owner {
  const { name, route, requestId, traceId } = session.tag ?? {};
  return { ...clientOf(session), name, route, requestId, traceId, callSite: session.holder?.callSite };
}

export function ownerInApp({ service, process, name: pool }: Snapshot, holder?: Holder): Owner {
  const { name, route, requestId, traceId, callSite } = holder ?? {};
  return { service, process, pool, name, route, requestId, traceId, callSite };
}

/** One process, as far as the server can tell them apart. */
export function clientName({ service, user, host, process, pool }: Session): string {
  return present([service, `${user}@${host}`, process && `process ${process}`, pool && `pool ${pool}`]).join(', ');
}

/** One piece of code, in however many instances it runs. */
export function codeName({ service, user, host, tag }: Session): string {
  return present([service ?? `${user}@${host}`, tag?.route, tag?.name]).join(', ');
}
