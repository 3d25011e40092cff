import { writeCapture } from '../evidence/capture-file.js';
import { Exit, Failure, type ExitCode } from '../failure.js';
import { print } from '../output.js';
import { gapLines } from '../render/parts.js';
import { count } from '../words.js';
import { gatherer, type GatherOptions } from './gather.js';

export interface CaptureOptions extends GatherOptions {
  readonly force?: boolean;
}

export async function capture(file: string, url: string | undefined, options: CaptureOptions): Promise<ExitCode> {
  if (file.includes('://')) throw new Failure('The file comes first: txbound capture FILE [URL].');
  const evidence = await gatherer(url, options)(0);
  await writeCapture(file, evidence, options.force ?? false);
  const { sessions, apps, gaps } = evidence;
  print([
    `Saved ${count(sessions.length, 'session')} and ${count(apps.length, 'snapshot')} to ${file}.`,
    ...gapLines(gaps),
  ]);
  return Exit.ok;
}
