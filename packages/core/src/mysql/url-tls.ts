import { X509Certificate } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { z } from 'zod';
import { errorType } from '../errors.js';
import { flag, oneOf, parseOptions } from '../options.js';
import { quoted } from '../text.js';
import { bad, profileOf, TLS_PROFILE, type Tls } from './connection-options.js';

/** What a URL can ask for, weakest first. Unlike `required`, `unverified` stays unchecked when a CA is given. */
const LEVELS = {
  disabled: undefined,
  preferred: { rejectUnauthorized: false, ifOffered: true },
  required: { rejectUnauthorized: false },
  unverified: { rejectUnauthorized: false },
  verifyCa: { rejectUnauthorized: true },
  verifyIdentity: { rejectUnauthorized: true, verifyIdentity: true },
} satisfies Record<string, Tls | undefined>;
type Level = keyof typeof LEVELS;

/** What one parameter says. `byDefault` counts only if no parameter has a `level`. */
interface Wish {
  readonly level?: Level | undefined;
  readonly byDefault?: Level;
  readonly tls?: Tls;
}

const words = (levels: Record<string, Level>): z.ZodType<Wish> =>
  oneOf(Object.keys(levels)).transform((word) => ({ level: levels[word] }));

const toggle = (on: Level, off?: Level): z.ZodType<Wish> => flag.transform((isOn) => ({ level: isOn ? on : off }));

/** Prisma's paths start from its own folder. A file is read once, and an error names no path, which may be a key. */
const file = (toTls: (content: Buffer) => Tls, folder = '.'): z.ZodType<Wish> =>
  z.string().transform((path, context) => {
    try {
      const inFolder = resolve(folder, path);
      return { byDefault: 'required', tls: toTls(readFileSync(existsSync(inFolder) ? inFolder : path)) };
    } catch (error) {
      context.addIssue(`cannot use its file (${errorType(error)}). Give the file's full path, and check its content`);
      return z.NEVER;
    }
  });

/** Node would take an empty file for "trust the public CAs", and it reads only PEM. */
function authority(content: Buffer): Tls {
  const first = new X509Certificate(content);
  return { ca: content.includes('-----BEGIN') ? content.toString() : first.toString() };
}

const versions: z.ZodType<Wish> = z
  .preprocess((list: string) => list.split(','), z.array(oneOf(['TLSv1', 'TLSv1.1', 'TLSv1.2', 'TLSv1.3'])))
  .transform((list) => ({
    byDefault: 'required',
    tls: { minVersion: list.sort()[0], maxVersion: list.at(-1) } as Tls,
  }));

const pem = z.string().or(z.array(z.string()));
const textKeys = ['passphrase', 'ciphers', 'ecdhCurve', 'sigalgs', 'minVersion', 'maxVersion'];
/** Strict, because mysql2 ignores a key that it does not know, and with it a check that was asked for. */
const driverTls = z
  .strictObject({
    ...Object.fromEntries(textKeys.map((key) => [key, z.string()])),
    ...{ ca: pem, cert: pem, key: pem, crl: pem, secureOptions: z.number() },
    rejectUnauthorized: flag,
    verifyIdentity: flag,
  })
  .partial()
  .transform(({ rejectUnauthorized = true, verifyIdentity, ...tls }): Wish => {
    const checked = verifyIdentity ? 'verifyIdentity' : 'verifyCa';
    return { level: rejectUnauthorized ? checked : 'unverified', tls: tls as Tls };
  });

/** `ssl` is a switch, as in MariaDB's connector, or mysql2's profile name or options. */
const ssl: z.ZodType<Wish> = z.string().transform((text, context): Wish => {
  const { data: isOn } = flag.safeParse(text);
  if (isOn !== undefined) return isOn ? { byDefault: 'verifyIdentity' } : { level: 'disabled' };
  const value = parsedJson(text) ?? text;
  if (value === TLS_PROFILE) return { level: 'verifyCa', tls: profileOf(TLS_PROFILE) };
  if (typeof value === 'object') return parseOptions(driverTls, value, 'createDatabase: "ssl" in "url"');
  context.addIssue(`expected true, false, ${TLS_PROFILE}, or JSON such as {"verifyIdentity":true}`);
  return z.NEVER;
});

/** By name in lower case, without `-` and `_`. */
const PARAMETERS = new Map<string, z.ZodType<Wish>>(
  Object.entries({
    ssl,
    sslmode: words({
      ...{ DISABLED: 'disabled', PREFERRED: 'preferred', REQUIRED: 'required' },
      ...{ VERIFY_CA: 'verifyCa', VERIFY_IDENTITY: 'verifyIdentity' },
      // As PostgreSQL's and MariaDB's clients spell them.
      ...{ disable: 'disabled', prefer: 'preferred', require: 'required' },
      ...{ trust: 'unverified', 'verify-full': 'verifyIdentity' },
    }),
    sslaccept: words({ strict: 'verifyIdentity', accept_invalid_certs: 'unverified' }),
    tls: words({ true: 'verifyIdentity', false: 'disabled', preferred: 'preferred', 'skip-verify': 'unverified' }),
    usessl: toggle('required', 'disabled'),
    requiressl: toggle('required'),
    verifyservercertificate: toggle('verifyCa'),
    sslverifycert: toggle('verifyCa'),
    sslverifyidentity: toggle('verifyIdentity'),
    sslca: file(authority),
    sslrootcert: file(authority),
    sslcrl: file((crl) => ({ crl })),
    sslcert: file((cert) => ({ cert })),
    sslkey: file((key) => ({ key })),
    sslidentity: file((pfx) => ({ pfx }), 'prisma'),
    sslpassword: z.string().transform((passphrase): Wish => ({ byDefault: 'required', tls: { passphrase } })),
    sslcipher: z.string().transform((ciphers): Wish => ({ byDefault: 'required', tls: { ciphers } })),
    tlsversion: versions,
    enabledtlsprotocols: versions,
  }),
);
const PRISMA_CA = file(authority, 'prisma');

const bare = (name: string): string => name.toLowerCase().replace(/[-_]/g, '');

export function isTlsParameter(name: string): boolean {
  return PARAMETERS.has(bare(name));
}

/** mysql2's `ssl` option for a query string. Where its parameters differ, the strictest counts. */
export function tlsFromUrl(query: URLSearchParams): Tls | undefined {
  const hasKey = [...query.keys()].some((name) => bare(name) === 'sslkey');
  const wishes = [...query].flatMap(([name, text]) => {
    // Prisma's sslcert is the CA. For every other client it is the client's own certificate, which needs a key.
    const schema = name === 'sslcert' && !hasKey ? PRISMA_CA : PARAMETERS.get(bare(name));
    return schema ? [parseOptions(schema, text, `createDatabase: ${quoted(name)} in "url"`)] : [];
  });
  const tls: Tls = Object.assign({}, ...wishes.map((wish) => wish.tls));
  const [asked, implied] = [wishes.map((wish) => wish.level), wishes.map((wish) => wish.byDefault)];
  if (asked.includes('disabled') && strictest([...asked, ...implied]) !== 'disabled') {
    throw bad('"url" turns TLS off, and also asks for it. Remove one of those parameters');
  }
  if (!tls.cert !== !tls.key) throw bad('"url" needs both ssl-cert and ssl-key, or neither. For a CA, use ssl-ca');
  const level = strictest(asked) ?? strictest(implied) ?? 'disabled';
  const checks = LEVELS[tls.ca && (level === 'preferred' || level === 'required') ? 'verifyCa' : level];
  return checks && { ...tls, ...checks };
}

function strictest(levels: readonly (Level | undefined)[]): Level | undefined {
  return (Object.keys(LEVELS) as Level[]).findLast((level) => levels.includes(level));
}

function parsedJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
