import type { PoolOptions } from 'mysql2';
import { text } from 'txbound/adapter';
import { databaseOptions } from './pool-options.js';
import type { Call, Sender } from './sender.js';

function withoutPassword(sender: Sender): PoolOptions {
  return { ...databaseOptions(sender), password: undefined };
}

/** mysql2's `pool.config`. */
export function poolConfig(sender: Sender): object {
  const connectionLimit = sender.attachment.options.poolSize;
  return Object.freeze({ connectionLimit, connectionConfig: Object.freeze(withoutPassword(sender)) });
}

/** mysql2's `connection.config`. Of the changes that mysql2 allows, one can apply to a single handle. */
export function connectionConfig(sender: Sender): PoolOptions {
  return new Proxy<PoolOptions>(withoutPassword(sender), {
    set(config, key, value) {
      if (key === 'namedPlaceholders') return Reflect.set(config, key, value);
      throw sender.invalid(
        `${text.quoted(String(key))} cannot change on one connection. Give it to createDatabase(), in connection`,
      );
    },
  });
}

export function withConfig(call: Call, { namedPlaceholders }: PoolOptions): Call {
  const { sql } = call;
  return { ...call, sql: { namedPlaceholders, ...(typeof sql === 'string' ? { sql } : sql) } };
}
