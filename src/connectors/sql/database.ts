import { quote } from '../../core/text.ts';
import type { CallContext } from '../capabilities.ts';
import type { ConnectorError } from '../connector-error.ts';
import { refusal } from '../database-failure.ts';
import type { Json, JsonObject } from '../json.ts';
import { noMatch, severalMatches } from '../key-errors.ts';
import { spooled } from '../spool.ts';
import { decode, readRows } from './decode.ts';
import type { Column, Dialect, Driver, Session, Statement } from './driver.ts';
import { Pool } from './pool.ts';
import { equalTo, type Filter, StatementBuilder } from './statements.ts';
import { describeTable, type Table } from './table.ts';

/** What the methods and capabilities of every SQL connector are built from. */
export class SqlDatabase {
  readonly dialect: Dialect;
  readonly location: string;
  readonly pool: Pool;
  readonly #tables = new Map<string, Table>();

  constructor(driver: Driver) {
    this.dialect = driver.dialect;
    this.location = driver.location;
    this.pool = new Pool(driver);
  }

  /** A table is described once, and taken to stay as it is while the connector is open. */
  async table(name: string, { signal }: CallContext = {}): Promise<Table> {
    const known = this.#tables.get(name);
    if (known) return known;
    const table = await this.pool.use({ writes: false, signal }, (session) =>
      describeTable(session, this.dialect, name),
    );
    this.#tables.set(name, table);
    return table;
  }

  knownTable(name: string): Table | undefined {
    return this.#tables.get(name);
  }

  build(table: Table): StatementBuilder {
    return new StatementBuilder(this.dialect, table);
  }

  pages(statement: Statement, { signal }: CallContext): AsyncIterable<JsonObject[]> {
    const use = { writes: false, signal, unhurried: true };
    return spooled((add) => this.pool.use(use, (session) => readRows(session, statement, add)), signal);
  }

  /** For a query that gives a few rows at most. */
  async rows(statement: Statement, { signal }: CallContext): Promise<JsonObject[]> {
    const rows: JsonObject[] = [];
    await this.pool.use({ writes: false, signal }, (session) => readRows(session, statement, (row) => rows.push(row)));
    return rows;
  }

  write<T>({ signal }: CallContext, work: (session: Session) => Promise<T>): Promise<T> {
    return this.pool.use({ writes: true, signal }, work);
  }

  async count(session: Session, table: Table, filter: Filter): Promise<number> {
    return Number((await session.run(this.build(table).count(filter))).value);
  }

  /** Gives the new row's value of `id`, or null if the database does not tell it. */
  async insert(session: Session, table: Table, data: JsonObject, id: Column | undefined): Promise<Json> {
    const { value = null } = await session.run(this.build(table).insert(data, id));
    if (!id) return null;
    const given = givenValue(table, data, id);
    // A serial column takes null and 0 as a request for its next number.
    const numbered = id.generated && Number(given) === 0;
    return this.dialect.returning || numbered ? decode(id.kind, value) : given;
  }

  /** Updates the row that matches, or with no `data` deletes it. Gives how many rows match: only 1 changes anything. */
  async changeOne(session: Session, table: Table, filter: Filter, data?: JsonObject): Promise<number> {
    if (data && Object.keys(data).length === 0) return this.count(session, table, filter);
    const statement = (): Statement =>
      data ? this.build(table).update(data, filter, true) : this.build(table).delete(filter, true);
    // Twice, as the row may have come between the statement and the count.
    for (let attempt = 0; attempt < 2; attempt++) {
      if ((await session.run(statement())).count > 0) return 1;
      const matches = await this.count(session, table, filter);
      if (matches !== 1) return matches;
    }
    throw refusal(
      `The database left the matching row of ${quote(table.name)} as it was.`,
      'Look for a trigger, a rule or a row security policy that skips it.',
    );
  }

  /** Like `changeOne` by a key, but gives the error if not exactly one row has it. */
  async changeByKey(
    session: Session,
    table: Table,
    column: string,
    key: Json,
    data?: JsonObject,
  ): Promise<ConnectorError | undefined> {
    const matches = await this.changeOne(session, table, equalTo({ [column]: key }), data);
    if (matches === 1) return undefined;
    return (matches === 0 ? noMatch : severalMatches)('row', table.name, column, key);
  }
}

/** The value that `data` has for `column`, under whichever spelling of its name; null if none. */
export function givenValue(table: Table, data: JsonObject, column: Column): Json {
  return Object.entries(data).find(([name]) => table.find(name) === column)?.[1] ?? null;
}
