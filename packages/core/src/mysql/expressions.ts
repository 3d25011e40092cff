import { Effect, READS_HISTORY } from './effects.js';
import type { Lexer } from './lexer.js';

/**
 * The common built-in functions, and the keywords that a parenthesis follows. Any other name is taken for a stored
 * function, which is safe and costs a check of the session afterwards.
 */
const BUILT_IN = new Set(
  `ABS ACOS ADDDATE ADDTIME AES_DECRYPT AES_ENCRYPT AGAINST ALL AND ANY ANY_VALUE AS ASCII ASIN ATAN ATAN2 AVG BETWEEN
  BIN BINARY BIN_TO_UUID BIT_AND BIT_COUNT BIT_LENGTH BIT_OR BIT_XOR BY CASE CAST CEIL CEILING CHAR CHARACTER_LENGTH
  CHAR_LENGTH COALESCE COLUMNS CONCAT CONCAT_WS CONNECTION_ID CONV CONVERT CONVERT_TZ COS COUNT CRC32 CUME_DIST CURDATE
  CURRENT_DATE CURRENT_ROLE CURRENT_TIME CURRENT_TIMESTAMP CURRENT_USER CURTIME DATABASE DATE DATEDIFF DATETIME DATE_ADD
  DATE_FORMAT DATE_SUB DAY DAYNAME DAYOFMONTH DAYOFWEEK DAYOFYEAR DECIMAL DEFAULT DEGREES DENSE_RANK DISTINCT DIV DO ELSE
  ELT EXCEPT EXISTS EXP EXTRACT FIELD FIND_IN_SET FIRST_VALUE FLOOR FORMAT FOUND_ROWS FROM FROM_BASE64 FROM_DAYS
  FROM_UNIXTIME GET_LOCK GREATEST GROUPING GROUP_CONCAT HAVING HEX HOUR IF IFNULL IN INDEX INET6_ATON INET6_NTOA INET_ATON
  INET_NTOA INSERT INSTR INT INTERSECT INTERVAL ISNULL IS_FREE_LOCK IS_USED_LOCK JOIN JSON_ARRAY JSON_ARRAYAGG
  JSON_ARRAY_APPEND JSON_ARRAY_INSERT JSON_CONTAINS JSON_CONTAINS_PATH JSON_EXTRACT JSON_INSERT JSON_KEYS JSON_LENGTH
  JSON_MERGE_PATCH JSON_MERGE_PRESERVE JSON_OBJECT JSON_OBJECTAGG JSON_OVERLAPS JSON_QUOTE JSON_REMOVE JSON_REPLACE
  JSON_SEARCH JSON_SET JSON_TABLE JSON_TYPE JSON_UNQUOTE JSON_VALID JSON_VALUE KEY LAG LASTVAL LAST_DAY LAST_INSERT_ID
  LAST_VALUE LATERAL LCASE LEAD LEAST LEFT LENGTH LIKE LN LOCALTIME LOCALTIMESTAMP LOCATE LOG LOG10 LOG2 LOWER LPAD LTRIM
  MAKEDATE MAKETIME MATCH MAX MBRCONTAINS MD5 MICROSECOND MID MIN MINUTE MOD MONTH MONTHNAME NEXTVAL NOT NOW NTH_VALUE
  NTILE NULLIF OCTET_LENGTH OF ON OR OVER PARTITION PERCENT_RANK PI POINT POSITION POW POWER QUARTER QUOTE RADIANS RAND
  RANK REGEXP REGEXP_INSTR REGEXP_LIKE REGEXP_REPLACE REGEXP_SUBSTR RELEASE_LOCK REPEAT REPLACE REVERSE RIGHT ROUND ROW
  ROW_COUNT ROW_NUMBER RPAD RTRIM SCHEMA SECOND SEC_TO_TIME SELECT SHA1 SHA2 SIGN SIN SLEEP SOME SOUNDEX SPACE SQRT STD
  STDDEV STDDEV_POP STDDEV_SAMP STRCMP STR_TO_DATE ST_ASGEOJSON ST_ASTEXT ST_CONTAINS ST_DISTANCE ST_DISTANCE_SPHERE
  ST_GEOMFROMGEOJSON ST_GEOMFROMTEXT ST_INTERSECTS ST_SRID ST_WITHIN ST_X ST_Y SUBDATE SUBSTR SUBSTRING SUBSTRING_INDEX
  SUBTIME SUM SYSDATE TAN THEN TIME TIMEDIFF TIMESTAMP TIMESTAMPADD TIMESTAMPDIFF TIME_FORMAT TIME_TO_SEC TO_BASE64
  TO_DAYS TRIM TRUNCATE UCASE UNHEX UNION UNIX_TIMESTAMP UPPER USER USING UTC_DATE UTC_TIME UTC_TIMESTAMP UUID UUID_SHORT
  UUID_TO_BIN VALUE VALUES VARCHAR VARIANCE VAR_POP VAR_SAMP VERSION WEEK WEEKDAY WEEKOFYEAR WHEN WHERE XOR YEAR
  YEARWEEK`.split(/\s+/),
);

const { Writes, Locks, ChangesSession, UsesInsertId, ReadsInsertId, ReadsDiagnostics, ReadsVariable } = Effect;

/** By two tokens in a row. A system variable follows `@@`, whatever its scope. */
const PAIRS = new Map<string, number>([
  ['FOR UPDATE', Locks],
  ['FOR SHARE', Locks],
  ['SHARE MODE', Locks],
  ['GET_LOCK (', ChangesSession],
  ['LAST_INSERT_ID (', UsesInsertId],
  ['@@ LAST_INSERT_ID', UsesInsertId | ReadsInsertId],
  ['@@ IDENTITY', UsesInsertId | ReadsInsertId],
  ['ROW_COUNT (', ReadsDiagnostics],
  ['@@ WARNING_COUNT', ReadsDiagnostics],
  ['@@ ERROR_COUNT', ReadsDiagnostics],
  ['FOUND_ROWS (', ReadsDiagnostics | Effect.ReadsFoundRows],
  ['LASTVAL (', ReadsVariable],
  ['PREVIOUS VALUE', ReadsVariable],
]);
const STARTS_A_PAIR = new Set([...PAIRS.keys()].map((pair) => pair.split(' ')[0]));

/** After these, a name and a parenthesis are a table or an alias, with its columns. */
const BEFORE_COLUMNS = new Set(['AS', 'WITH', 'RECURSIVE', ')']);

/** What the expressions in a statement do, beyond what its keyword says, which is `byKeyword`. */
export function expressionEffects(lexer: Lexer, byKeyword: number): number {
  const variables = new Map<string, 'read' | 'assigned'>();
  const keyword = lexer.next() ?? '';
  let effects = 0;
  let inTarget = keyword === 'INSERT' || keyword === 'REPLACE';
  let variable = '';
  let afterInto = false;
  let name: 'word' | 'quoted' | undefined;
  for (let index = 1, earlier = '', previous = keyword, token; (token = lexer.next()) !== undefined; index++) {
    if (previous === '@@' && /^(?:SESSION|LOCAL|\.)$/.test(token)) continue;
    const isQuoted = lexer.kind === 'identifier' || (lexer.kind === 'literal' && previous === '@@');
    if (isQuoted) token = lexer.text.slice(1, -1).toUpperCase();
    if (STARTS_A_PAIR.has(previous)) effects |= PAIRS.get(`${previous} ${token}`) ?? 0;

    if (token === '(' && name && !inTarget && !BEFORE_COLUMNS.has(earlier)) {
      if (name === 'quoted' || earlier === '.' || !BUILT_IN.has(previous)) effects |= Effect.CallsFunction;
      else if (previous === 'GET_LOCK' && index === 2) effects |= Effect.OnlyChangesSession;
    } else if (token === ')' && previous === '(' && earlier === 'LAST_INSERT_ID') effects |= ReadsInsertId;
    if (lexer.kind === 'variable' || previous === '@') {
      variable = lexer.text.replace(/[@'"`]/g, '').toUpperCase();
      if (afterInto || !variables.has(variable)) variables.set(variable, afterInto ? 'assigned' : 'read');
    } else if (token === ':=') variables.set(variable, 'assigned');
    else afterInto = token === 'INTO' || (afterInto && (token === ',' || token === '@'));

    inTarget &&= token !== '(' && token !== 'SELECT' && token !== 'SET';
    name = lexer.kind === 'word' ? 'word' : isQuoted || lexer.text.startsWith('"') ? 'quoted' : undefined;
    earlier = previous;
    previous = token;
  }

  const uses = new Set(variables.values());
  if (uses.has('assigned')) effects |= ChangesSession;
  // In the other statements, an @ is part of an account's name or receives a value.
  if (uses.has('read') && keyword !== 'SHOW' && !(byKeyword & ChangesSession)) effects |= ReadsVariable;
  // The body of a definition or of a compound statement has a history of its own.
  const hasBody = byKeyword & Effect.EndsTransaction || (byKeyword & Effect.RunsProcedure && keyword !== 'CALL');
  if (hasBody) return effects & ~READS_HISTORY;
  return effects & Effect.CallsFunction ? effects | Writes : effects;
}
