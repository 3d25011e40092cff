import type { ResultSetHeader } from 'mysql2';
import { describeSql } from 'txbound/adapter';

interface Query {
  readonly sql: string;
  readonly model?: { readonly autoIncrementAttribute?: string | null };
  isUpsertQuery(): boolean;
  run(sql: string, parameters?: unknown): Promise<unknown>;
  formatResults(result: unknown): unknown;
}

export type QueryClass = new (...args: never[]) => Query;

const FIRST_UPDATED = /^.* ON DUPLICATE KEY UPDATE (`[^`]+`)=/s;
/** An insert id that no table reaches. */
const ROW_EXISTED = Number.MAX_SAFE_INTEGER;

/**
 * Sequelize's own connections count the rows that a statement changed, and the database's count those that it found.
 * That is fixed at the handshake, and others share them, so the first count is worked out from the reply.
 */
export function countingChangedRows(Query: QueryClass): QueryClass {
  return class extends Query {
    /** An upsert that changes nothing answers as one that inserts, apart from its id. A table with none needs a mark. */
    override run(sql: string, parameters?: unknown): Promise<unknown> {
      const column = this.#needsMark && FIRST_UPDATED.exec(sql)?.[1];
      const mark = `,${column}=IF(LAST_INSERT_ID(${ROW_EXISTED}),${column},${column})`;
      return super.run(column ? sql.replace(/;?$/, () => mark) : sql, parameters);
    }

    override formatResults(result: unknown): unknown {
      if (!Array.isArray(result)) this.#recount(result as ResultSetHeader);
      return super.formatResults(result);
    }

    get #needsMark(): boolean {
      return this.isUpsertQuery() && !this.model?.autoIncrementAttribute;
    }

    #recount(header: ResultSetHeader): void {
      if (this.isUpsertQuery()) {
        const marked = Number(header.insertId) === ROW_EXISTED;
        if (marked) header.insertId = 0;
        if (header.affectedRows === 1 && (this.#needsMark ? marked : !header.insertId)) header.affectedRows = 0;
      } else if (header.info && describeSql(this.sql).operation === 'UPDATE') header.affectedRows = header.changedRows;
    }
  };
}
