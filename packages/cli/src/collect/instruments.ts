import type { Gap } from '../evidence/schema.js';
import type { Reader } from './reader.js';

const IN_PERFORMANCE_SCHEMA: Gap['source'][] = ['tags', 'last statements', 'clients', 'metadata locks', 'digests'];

const consumers = (names: string): string =>
  `UPDATE performance_schema.setup_consumers SET ENABLED = 'YES' WHERE NAME IN (${names});`;

/** What each source needs. MariaDB starts with the first two off. */
const SWITCHES: { source: Gap['source']; name: string; fix: string }[] = [
  {
    source: 'last statements',
    name: 'events_statements_current',
    fix: consumers("'events_statements_current', 'events_statements_history'"),
  },
  {
    source: 'metadata locks',
    name: 'wait/lock/metadata/sql/mdl',
    fix: "UPDATE performance_schema.setup_instruments SET ENABLED = 'YES' WHERE NAME = 'wait/lock/metadata/sql/mdl';",
  },
  { source: 'digests', name: 'statements_digest', fix: consumers("'statements_digest'") },
];

const SWITCHED_OFF = `SELECT NAME AS name FROM performance_schema.setup_consumers WHERE ENABLED = 'NO'
  UNION ALL SELECT NAME FROM performance_schema.setup_instruments WHERE ENABLED = 'NO' AND NAME LIKE 'wait/lock/%'`;

/** A table that is switched off is merely empty, which would pass for good news. This records it as a gap. */
export async function checkInstruments(reader: Reader): Promise<void> {
  const { instrumented, mariadb } = reader.connection;
  if (!instrumented) {
    const fix = 'Set performance_schema = ON in the configuration of the server, and restart it.';
    for (const source of mariadb ? IN_PERFORMANCE_SCHEMA : [...IN_PERFORMANCE_SCHEMA, 'row locks' as const])
      reader.miss({ source, cause: 'setting', detail: 'performance_schema is off.', fix });
    return;
  }
  const off = (await reader.read<{ name: string }>('last statements', SWITCHED_OFF, 'minor')) ?? [];
  for (const { source, name, fix } of SWITCHES) {
    if (off.some((row) => row.name === name)) reader.miss({ source, cause: 'setting', detail: `${name} is off.`, fix });
  }
}
