import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';

const COMMANDS: Record<number, string> = { 0x01: 'QUIT', 0x0e: 'PING', 0x17: 'EXECUTE', 0x19: 'CLOSE', 0x1f: 'RESET' };
const QUERY = 0x03;
const PREPARE = 0x16;

/** What to do with one command. */
export type Fault =
  /** Drop both sockets before the server sees it. */
  | 'cut'
  /** Let the server run it, then drop both sockets in place of the reply. */
  | 'lose-reply'
  /** From here on pass nothing in either direction, not even a FIN. */
  | 'silence'
  /** The server answers with this error in its place. */
  | { errno: number; sqlState?: string; message?: string }
  /** The server runs this in its place. */
  | { sql: string };

export interface Proxy {
  /** The target's URL with the proxy's port. */
  readonly url: string;
  /** The text of every query, `PREPARE text`, and the names of the other commands. */
  readonly commands: string[];
  /** How often a client has sent after having heard. Exact when `delayMs` is a few milliseconds or more. */
  roundTrips: number;
  /** Added to each round trip. */
  delayMs: number;
  /** Where new connections go. */
  targetPort: number;
  /** New connections are accepted and never answered. */
  silent: boolean;
  /** Like ProxySQL, hang up on a client that sends two commands at once. */
  refusePipelining: boolean;
  /** Applies `fault` to the next command that matches. */
  inject(pattern: RegExp, fault: Fault): void;
  cutAll(): void;
  /** Silences the connections that are open now. */
  silenceAll(): void;
  stop(): Promise<void>;
}

interface Link {
  state: 'open' | 'silent' | 'losing-reply';
  cut(): void;
}

/** A loopback TCP proxy in front of MySQL that reads the client's commands (so no TLS) and injects faults. */
export async function startProxy(targetUrl: string): Promise<Proxy> {
  const url = new URL(targetUrl);
  const links = new Set<Link>();
  const faults: { pattern: RegExp; fault: Fault }[] = [];

  const relay = (client: Socket): void => {
    const server = connect({ host: url.hostname, port: proxy.targetPort, noDelay: true });
    const link: Link = {
      state: proxy.silent ? 'silent' : 'open',
      cut() {
        links.delete(link);
        client.destroy();
        server.destroy();
      },
    };
    links.add(link);
    let unread: Buffer = Buffer.alloc(0);
    let heard = true;

    /** Returns what the server gets in place of a packet. */
    const intercept = (packet: Buffer): Buffer | undefined => {
      const text = describe(packet);
      proxy.commands.push(text);
      const index = faults.findIndex(({ pattern }) => pattern.test(text));
      const fault = index === -1 ? undefined : faults.splice(index, 1)[0]?.fault;
      if (typeof fault === 'object') return withSql(packet, 'sql' in fault ? fault.sql : signal(fault));
      if (fault === 'cut') return void link.cut();
      if (fault) link.state = fault === 'silence' ? 'silent' : 'losing-reply';
      return fault === 'silence' ? undefined : packet;
    };

    client.on('data', (chunk: Buffer) => {
      if (heard) proxy.roundTrips++;
      heard = false;
      unread = Buffer.concat([unread, chunk]);
      for (let commands = 0; link.state === 'open' && unread.length >= 4;) {
        const length = 4 + unread.readUIntLE(0, 3);
        if (unread.length < length) break;
        const packet = unread.subarray(0, length);
        unread = unread.subarray(length);
        const isCommand = packet[3] === 0;
        if (isCommand && proxy.refusePipelining && commands++ > 0) return link.cut();
        const forwarded = isCommand ? intercept(packet) : packet;
        if (forwarded) server.write(forwarded);
      }
    });

    const later = (action: () => void): void => void (proxy.delayMs > 0 ? setTimeout(action, proxy.delayMs) : action());
    server.on('data', (chunk: Buffer) => {
      if (link.state === 'losing-reply') link.cut();
      if (link.state !== 'open') return;
      later(() => {
        heard = true;
        client.write(chunk);
      });
    });
    server.on('close', () => link.state === 'silent' || later(() => client.end()));
    client.on('end', () => link.state === 'silent' || client.end());
    client.on('close', () => link.state === 'silent' || link.cut());
    for (const socket of [client, server]) socket.on('error', () => undefined);
  };

  const listener = createServer({ noDelay: true, allowHalfOpen: true }, relay).listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const proxy: Proxy = {
    url: Object.assign(new URL(url), { hostname: '127.0.0.1', port: (listener.address() as AddressInfo).port }).href,
    commands: [],
    roundTrips: 0,
    delayMs: 0,
    targetPort: Number(url.port || 3306),
    silent: false,
    refusePipelining: false,
    inject: (pattern, fault) => void faults.push({ pattern, fault }),
    cutAll: () => links.forEach((link) => link.cut()),
    silenceAll: () => links.forEach((link) => (link.state = 'silent')),
    async stop() {
      proxy.cutAll();
      await new Promise((closed) => listener.close(closed));
    },
  };
  return proxy;
}

/** With query attributes negotiated, two bytes come between the command and its text. */
function textOffset(packet: Buffer): number {
  return packet[4] === QUERY && packet[5] === 0 ? 7 : 5;
}

function describe(packet: Buffer): string {
  const code = packet[4] ?? 0;
  if (code !== QUERY && code !== PREPARE) return COMMANDS[code] ?? `COMMAND ${code}`;
  return (code === PREPARE ? 'PREPARE ' : '') + packet.toString('utf8', textOffset(packet));
}

function withSql(packet: Buffer, sql: string): Buffer {
  const replaced = Buffer.concat([packet.subarray(0, textOffset(packet)), Buffer.from(sql)]);
  replaced.writeUIntLE(replaced.length - 4, 0, 3);
  return replaced;
}

function signal({ errno, sqlState = 'HY000', message = 'injected' }: Extract<Fault, { errno: number }>): string {
  return `SIGNAL SQLSTATE '${sqlState}' SET MYSQL_ERRNO = ${errno}, MESSAGE_TEXT = '${message}'`;
}
