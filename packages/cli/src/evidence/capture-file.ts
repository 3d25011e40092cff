import { randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { rename, rm, writeFile } from 'node:fs/promises';
import { z } from 'zod';
import { Failure, reasonOf } from '../failure.js';
import { jsonLines } from '../output.js';
import { readJson } from './document.js';
import { evidenceSchema, firstProblem, FORMAT, VERSION, type Evidence } from './schema.js';

/** The two fields that no version may change. */
const envelope = z.object({ format: z.literal(FORMAT), version: z.unknown().optional() });

export async function readCapture(path: string): Promise<Evidence> {
  try {
    return parse(await readJson(createReadStream(path)));
  } catch (error) {
    throw new Failure(`Cannot read the capture "${path}": ${reasonOf(error)}.`);
  }
}

function parse(document: unknown): Evidence {
  const { data: head } = envelope.safeParse(document);
  if (!head) throw new Failure('it was not written by txbound capture');
  if (typeof head.version === 'number' && head.version > VERSION) {
    throw new Failure(`it has version ${head.version}, and this release reads up to ${VERSION}. Upgrade txbound`);
  }
  const { data, error } = evidenceSchema.safeParse(document);
  if (error) throw new Failure(`it is damaged at ${firstProblem(error)}`);
  return data;
}

/** An incident cannot be captured twice, so a file is replaced only on request, and only by a whole one. */
export async function writeCapture(path: string, evidence: Evidence, replace: boolean): Promise<void> {
  const target = replace ? `${path}.${randomUUID()}` : path;
  try {
    await writeFile(target, `${jsonLines(evidence).join('\n')}\n`, { flag: 'wx', mode: 0o600 });
    if (replace) await rename(target, path);
  } catch (error) {
    const { code, syscall } = error as NodeJS.ErrnoException;
    if (code === 'EEXIST') throw new Failure(`"${path}" exists. Choose another name, or pass --force to replace it.`);
    if (syscall !== 'open') await rm(target, { force: true });
    throw new Failure(`Cannot write the capture "${path}": ${reasonOf(error)}.`);
  }
}
