import { Effect, READS_HISTORY } from './effects.js';
import type { Lexer } from './lexer.js';

/**
 * The common built-in functions, and the keywords that a parenthesis follows. Any other name is taken for a stored
 * function, which is safe and costs a check of the session afterwards.
 */
const BUILT_IN = new Set(
  `ABS ACOS ADDDATE ADDTIME AES_DECRYPT AES_ENCRYPT AGAINST ALL AND ANY ANY_VALUE AS ASCII ASIN ATAN ATAN2 AVG BETWEEN
  BIGINT BIN BINARY BIN_TO_UUID BIT_AND BIT_COUNT BIT_LENGTH BIT_OR BIT_XOR BY CASE CAST CEIL CEILING CHAR
  CHARACTER_LENGTH CHARSET CHAR_LENGTH COALESCE COLLATION COLUMNS COMPRESS CONCAT CONCAT_WS CONNECTION_ID CONV CONVERT
  CONVERT_TZ COS COUNT CRC32 CUBE CUME_DIST CURDATE CURRENT_DATE CURRENT_ROLE CURRENT_TIME CURRENT_TIMESTAMP
  CURRENT_USER CURTIME DATABASE DATE DATEDIFF DATETIME DATE_ADD DATE_FORMAT DATE_SUB DAY DAYNAME DAYOFMONTH DAYOFWEEK
  DAYOFYEAR DECIMAL DEFAULT DEGREES DENSE_RANK DISTINCT DISTINCTROW DIV DO DOUBLE ELSE ELT EXCEPT EXISTS EXP EXTRACT
  FIELD FIND_IN_SET FIRST_VALUE FLOAT FLOOR FORMAT FOUND_ROWS FROM FROM_BASE64 FROM_DAYS FROM_UNIXTIME GET_LOCK
  GREATEST GROUPING GROUP_CONCAT HAVING HEX HOUR IF IFNULL IN INDEX INET6_ATON INET6_NTOA INET_ATON INET_NTOA INSERT
  INSTR INT INTERSECT INTERVAL ISNULL IS_FREE_LOCK IS_USED_LOCK IS_UUID JOIN JSON_ARRAY JSON_ARRAYAGG
  JSON_ARRAY_APPEND JSON_ARRAY_INSERT JSON_CONTAINS JSON_CONTAINS_PATH JSON_DEPTH JSON_EXTRACT JSON_INSERT JSON_KEYS
  JSON_LENGTH JSON_MERGE_PATCH JSON_MERGE_PRESERVE JSON_OBJECT JSON_OBJECTAGG JSON_OVERLAPS JSON_PRETTY JSON_QUERY
  JSON_QUOTE JSON_REMOVE JSON_REPLACE JSON_SEARCH JSON_SET JSON_TABLE JSON_TYPE JSON_UNQUOTE JSON_VALID JSON_VALUE KEY
  LAG LAST_DAY LAST_INSERT_ID LAST_VALUE LATERAL LCASE LEAD LEAST LEFT LENGTH LIKE LIMIT LN LOCALTIME LOCALTIMESTAMP
  LOCATE LOG LOG10 LOG2 LOWER LPAD LTRIM MAKEDATE MAKETIME MATCH MAX MBRCONTAINS MBRINTERSECTS MBRWITHIN MD5
  MICROSECOND MID MIN MINUTE MOD MONTH MONTHNAME NCHAR NOT NOW NTH_VALUE NTILE NULLIF OCTET_LENGTH OF ON OR ORD OVER
  PARTITION PERCENT_RANK PERIOD_DIFF PI POINT POSITION POW POWER QUARTER QUOTE RADIANS RAND RANDOM_BYTES RANK REGEXP
  REGEXP_INSTR REGEXP_LIKE REGEXP_REPLACE REGEXP_SUBSTR RELEASE_LOCK REPEAT REPLACE RETURNING REVERSE RIGHT RLIKE
  ROLLUP ROUND ROW ROW_COUNT ROW_NUMBER RPAD RTRIM SCHEMA SECOND SEC_TO_TIME SELECT SHA SHA1 SHA2 SIGN SIN SLEEP
  SMALLINT SOME SOUNDEX SPACE SQL_CALC_FOUND_ROWS SQL_NO_CACHE SQRT STD STDDEV STDDEV_POP STDDEV_SAMP STRAIGHT_JOIN
  STRCMP STR_TO_DATE ST_ASBINARY ST_ASGEOJSON ST_ASTEXT ST_BUFFER ST_CONTAINS ST_DISTANCE ST_DISTANCE_SPHERE
  ST_GEOMFROMGEOJSON ST_GEOMFROMTEXT ST_GEOMFROMWKB ST_INTERSECTS ST_LATITUDE ST_LONGITUDE ST_POINTFROMTEXT ST_SRID
  ST_TRANSFORM ST_WITHIN ST_X ST_Y SUBDATE SUBSTR SUBSTRING SUBSTRING_INDEX SUBTIME SUM SYSDATE TAN THEN TIME TIMEDIFF
  TIMESTAMP TIMESTAMPADD TIMESTAMPDIFF TIME_FORMAT TIME_TO_SEC TINYINT TO_BASE64 TO_DAYS TO_SECONDS TRIM TRUNCATE
  UCASE UNCOMPRESS UNHEX UNION UNIX_TIMESTAMP UPPER USER USING UTC_DATE UTC_TIME UTC_TIMESTAMP UUID UUID_SHORT
  UUID_TO_BIN VALUE VALUES VARBINARY VARCHAR VARIANCE VAR_POP VAR_SAMP VERSION WEEK WEEKDAY WEEKOFYEAR WHEN WHERE XOR
  YEAR YEARWEEK`.split(/\s+/),
);

const { Writes, Locks, ChangesSession, UsesInsertId, ReadsInsertId, ReadsDiagnostics, ReadsVariable } = Effect;

/** By two tokens in a row. A system variable follows `@@`, whatever its scope. */
const PAIRS = new Map<string, number>([
  ['FOR UPDATE', Locks],
  ['FOR SHARE', Locks],
  ['SHARE MODE', Locks],
  ['@@ LAST_INSERT_ID', UsesInsertId | ReadsInsertId],
  ['@@ IDENTITY', UsesInsertId | ReadsInsertId],
  ['@@ WARNING_COUNT', ReadsDiagnostics],
  ['@@ ERROR_COUNT', ReadsDiagnostics],
  ['PREVIOUS VALUE', ReadsVariable],
  ['NEXT VALUE', Effect.AdvancesSequence],
]);
const STARTS_A_PAIR = new Set([...PAIRS.keys()].map((pair) => pair.split(' ')[0]));

const FUNCTIONS = new Map<string, number>([
  ['GET_LOCK', ChangesSession | Effect.TakesNamedLock],
  ['LAST_INSERT_ID', UsesInsertId],
  ['ROW_COUNT', ReadsDiagnostics],
  ['FOUND_ROWS', ReadsDiagnostics | Effect.ReadsFoundRows],
  ['NEXTVAL', Effect.AdvancesSequence],
]);

/** After these, a name and a parenthesis are a table or an alias, with its columns. */
const BEFORE_COLUMNS = new Set(['AS', 'WITH', 'RECURSIVE', ')']);
/** Up to one of these, an outermost parenthesis in INSERT, REPLACE or WITH follows a table's name. */
const ENDS_THE_HEAD = new Set(['SELECT', 'SET', 'VALUES', 'VALUE', 'UPDATE', 'DELETE', 'UNION', 'ORDER']);

/** What the expressions in a statement do, beyond what its keyword says, which is `byKeyword`. */
export function expressionEffects(lexer: Lexer, byKeyword: number): number {
  const variables = new Map<string, 'read' | 'assigned'>();
  const keyword = lexer.next() ?? '';
  let effects = 0;
  let inHead = keyword === 'INSERT' || keyword === 'REPLACE' || keyword === 'WITH';
  let depth = 0;
  let variable = '';
  let afterInto = false;
  let name: 'word' | 'quoted' | undefined;
  /** The function whose parenthesis has just opened. */
  let called = '';
  for (let index = 1, earlier = '', previous = keyword, token; (token = lexer.next()) !== undefined; index++) {
    if (previous === '@@' && /^(?:SESSION|LOCAL|\.)$/.test(token)) continue;
    const isQuoted = lexer.kind === 'identifier' || (lexer.kind === 'literal' && previous === '@@');
    if (isQuoted) token = lexer.text.slice(1, -1).toUpperCase();
    if (STARTS_A_PAIR.has(previous)) effects |= PAIRS.get(`${previous} ${token}`) ?? 0;
    if (token === 'RETURNING') effects |= UsesInsertId;

    if (called === 'LAST_INSERT_ID' && token === ')') effects |= ReadsInsertId;
    // MariaDB's takes a sequence, and the stored function of that name on MySQL takes a value.
    if (called === 'LASTVAL' && (lexer.kind === 'word' || isQuoted)) effects |= ReadsVariable;
    called = token === '(' && name && !(inHead && depth === 0) && !BEFORE_COLUMNS.has(earlier) ? previous : '';
    if (called) {
      if (name === 'quoted' || earlier === '.' || !BUILT_IN.has(called)) effects |= Effect.CallsFunction;
      if (earlier !== '.') effects |= FUNCTIONS.get(called) ?? 0;
      if (called === 'GET_LOCK' && index === 2) effects |= Effect.OnlyChangesSession;
    }

    if (lexer.kind === 'variable' || previous === '@') {
      variable = lexer.text.replace(/[@'"`]/g, '').toUpperCase();
      if (afterInto || !variables.has(variable)) variables.set(variable, afterInto ? 'assigned' : 'read');
    } else if (token === ':=') variables.set(variable, 'assigned');
    else afterInto = token === 'INTO' || (afterInto && (token === ',' || token === '@'));

    if (inHead && !isQuoted) depth += token === '(' ? 1 : token === ')' ? -1 : 0;
    inHead &&= depth > 0 || isQuoted || !ENDS_THE_HEAD.has(token);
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
