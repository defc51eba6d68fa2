import type Pg from 'pg';
import { codeOf } from '../../core/errors.ts';
import { notAQuery } from '../sql/decode.ts';
import type { Cell, Column, Description, Outcome, RowSink, Session, Statement } from '../sql/driver.ts';
import { standardSql } from '../sql/standard-sql.ts';
import { cellOf, columnOf, DESCRIBE_TABLE, describedColumn } from './columns.ts';

type Row = (string | null)[];

const TEXT_ARRAY: number = 1009;
const READ_ONLY_TRANSACTION = '25006';

/** Fixes how values are spelled, whatever the server's defaults. The time zone stays, as defaults and triggers use it. */
const SETUP = `set client_encoding = 'UTF8'; set datestyle = iso; set intervalstyle = iso_8601;
  set bytea_output = hex; set extra_float_digits = 3`;

export class PostgresSession implements Session {
  broken = false;
  readonly #pg: typeof Pg;
  readonly #client: Pg.Client;

  private constructor(pg: typeof Pg, client: Pg.Client) {
    this.#pg = pg;
    this.#client = client;
    client.on('error', () => {
      this.broken = true;
    });
  }

  static async open(pg: typeof Pg, client: Pg.Client): Promise<PostgresSession> {
    const session = new PostgresSession(pg, client);
    try {
      await client.connect();
      await client.query(SETUP);
    } catch (error) {
      await session.close();
      throw error;
    }
    return session;
  }

  async read(statement: Statement, sink: RowSink): Promise<void> {
    await this.#client.query('begin read only');
    try {
      await this.#stream(statement, sink);
    } catch (error) {
      throw codeOf(error) === READ_ONLY_TRANSACTION ? notAQuery() : error;
    } finally {
      await this.#client.query('rollback').catch(() => this.close());
    }
  }

  async run({ sql, values }: Statement): Promise<Outcome> {
    const result = await this.#client.query<Row>({ text: sql, values: [...values], rowMode: 'array' });
    const text = result.rows[0]?.[0];
    const value = text === undefined ? text : cellOf(columnOf('', result.fields[0]!.dataTypeID).kind, text);
    return { count: result.rowCount ?? 0, value };
  }

  async transaction(step: 'begin' | 'commit' | 'rollback'): Promise<void> {
    await this.#client.query(step);
  }

  async describe(parts: readonly string[]): Promise<Description> {
    const values = [parts.map(standardSql.quote).join('.')];
    const { rows } = await this.#client.query<Row>({ text: DESCRIBE_TABLE, values, rowMode: 'array' });
    return { columns: rows.map(describedColumn) };
  }

  async close(): Promise<void> {
    this.broken = true;
    await this.#client.end().catch(() => {});
  }

  #stream({ sql, values }: Statement, sink: RowSink): Promise<void> {
    const parseArray: (text: string) => Cell = this.#pg.types.getTypeParser(TEXT_ARRAY);
    // The extended protocol takes one statement only, so none can end the read-only transaction for the next.
    const config = { text: sql, values: [...values], rowMode: 'array', queryMode: 'extended' };
    const query = new this.#pg.Query<Row>(config);
    let columns: Column[] | undefined;
    const announce = (fields: readonly Pg.FieldDef[]): Column[] => {
      const found = fields.map((field) => columnOf(field.name, field.dataTypeID));
      sink.columns(found);
      return found;
    };
    return new Promise((resolve, reject) => {
      query.on('row', (row, result) => {
        columns ??= announce(result!.fields);
        sink.row(columns.map(({ kind, array }, i) => cellOf(kind, array && row[i] ? parseArray(row[i]) : row[i]!)));
      });
      query.on('end', (result) => {
        columns ??= announce(result.fields);
        resolve();
      });
      query.on('error', reject);
      this.#client.query(query);
    });
  }
}
