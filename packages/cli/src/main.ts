#!/usr/bin/env node
import { CommanderError } from 'commander';
import { Exit, Failure } from './failure.js';
import { complain } from './output.js';
import { run } from './program.js';

function exitCodeFor(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? Exit.ok : Exit.unknown;
  const lines = error instanceof Failure ? [error.message] : String((error as Error).stack).split('\n');
  lines.forEach(complain);
  return Exit.unknown;
}

/** A name lookup or a connection attempt that was given up on must not keep the process past its time limit. */
function exitOnceFlushed(code: number | undefined): void {
  process.exitCode = code;
  process.stdout.write('', () => process.stderr.write('', () => process.exit()));
}

// The reader has gone, as with `| head`.
process.stdout.on('error', () => process.exit(process.exitCode ?? Exit.unknown));
void run().catch(exitCodeFor).then(exitOnceFlushed);
