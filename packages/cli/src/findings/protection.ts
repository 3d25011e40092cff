import { lacks, type Gap, type Session } from '../evidence/schema.js';
import { withinDeclaredLimit, type Suspect } from './scene.js';

/** Why `txbound kill` wants `--force` for this session, if it does. It goes by what the server alone shows. */
export function protection(session: Session, gaps: readonly Gap[]): string | undefined {
  if (session.activity === 'background') return "it is the server's own work, such as replication";
  if (session.activity === 'asleep' && !session.transaction) return 'it has no open transaction and runs no statement';
  if (session.tag) return withinDeclaredLimit(session) ? 'it is within its declared age limit' : undefined;
  const hidden = session.pool !== undefined || lacks(gaps, 'tags');
  return hidden ? 'it may have declared an age limit, and its tag cannot be read' : undefined;
}

export function killCommand(session: Suspect, gaps: readonly Gap[]): string {
  return `txbound kill ${session.id}${protection(session.unaided ?? session, gaps) ? ' --force' : ''}`;
}
