/**
 * The only file that touches mysql2's private parts. Its own pipelining stands aside inside transactions and for
 * everyday text, because it cannot know what the statements ahead do. `Wire` does know, and hands mysql2 only what may
 * go at once, so those checks are lifted here.
 */
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { Connection } from 'mysql2';

/** The most commands on the wire at once. */
export const PIPELINE_DEPTH = 128;

/** A stream that the user supplies, such as an SSH tunnel, need not be a socket. */
type Transport = Duplex & Partial<Pick<Socket, 'ref' | 'unref' | 'bytesRead'>>;

interface Internals {
  readonly stream: Transport;
  readonly serverStatus: number;
  readonly config: { pipelining: number; readonly compress: boolean };
  _acceptsPipelinedCommands(): boolean;
  _canPipeline(command: { sql?: string; query?: string; statement?: object }): boolean;
  _formatForSqlMode(): null;
  _fillPipeline(): void;
  _corkForTick(): void;
  write(buffer: Buffer): void;
}

const HOOKS = [
  '_acceptsPipelinedCommands',
  '_canPipeline',
  '_formatForSqlMode',
  '_fillPipeline',
  '_corkForTick',
  'write',
] as const;

const internals = (connection: Connection): Internals => connection as unknown as Internals;

export function socketOf(connection: Connection): Transport {
  return internals(connection).stream;
}

/** The status flags of the latest reply that had any. */
export function serverStatusOf(connection: Connection): number {
  return internals(connection).serverStatus;
}

/** Returns false, having changed nothing, where this mysql2 lacks the hooks or compresses its packets. */
export function enablePipelining(connection: Connection): boolean {
  const driver = internals(connection);
  if (driver.config.compress || !HOOKS.every((hook) => typeof driver[hook] === 'function')) return false;
  // Set after the handshake, since the option would switch LOAD DATA LOCAL off. `Wire` sends LOAD alone.
  // Each execute() is two commands to mysql2.
  driver.config.pipelining = 2 * PIPELINE_DEPTH + 1;
  driver._acceptsPipelinedCommands = acceptsMore;
  driver._canPipeline = isReadyToSend;
  // No second rendering in case sql_mode changes while a statement is queued: nothing ahead of it can do that.
  driver._formatForSqlMode = noRendering;
  gatherWrites(driver);
  return true;
}

/** Sends in one write what mysql2 is given in this tick. Only for a connection that pipelines. */
export function gatherPacket(connection: Connection): void {
  internals(connection)._corkForTick();
}

/** Joining small buffers costs less than the vectored write that corking the socket leads to. */
function gatherWrites(driver: Internals): void {
  const write = driver.write.bind(driver);
  let gathered: Buffer[] | undefined;
  const flush = (): void => {
    driver._fillPipeline();
    const buffers = gathered as Buffer[];
    gathered = undefined;
    if (buffers.length > 0) write(buffers.length === 1 ? (buffers[0] as Buffer) : Buffer.concat(buffers));
  };
  driver.write = (buffer) => void (gathered ? gathered.push(buffer) : write(buffer));
  driver._corkForTick = () => {
    if (!gathered) process.nextTick(flush);
    gathered ??= [];
  };
}

/** After a change of character set that the server did not report, mysql2 must first ask for it. */
function acceptsMore(this: { _command?: { next: unknown } | null; _clientCharsetUnknown?: boolean }): boolean {
  return Boolean(this._command?.next) && !this._clientCharsetUnknown;
}

/** An execute must wait for the reply to its prepare. */
function isReadyToSend(command: Parameters<Internals['_canPipeline']>[0]): boolean {
  return 'statement' in command ? command.statement !== undefined : (command.sql ?? command.query) !== undefined;
}

function noRendering(): null {
  return null;
}
