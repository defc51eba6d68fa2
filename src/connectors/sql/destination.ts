import { quote } from '../../core/text.ts';
import { getField } from '../../core/value.ts';
import type { CallContext, Destination, DestinationRecord, DestinationTarget } from '../capabilities.ts';
import { ConnectorError } from '../connector-error.ts';
import { duplicateOf, emptyMatch, refusal } from '../database-failure.ts';
import type { Json, JsonObject } from '../json.ts';
import { severalMatches } from '../key-errors.ts';
import { givenValue, type SqlDatabase } from './database.ts';
import type { Column } from './driver.ts';
import { isStoredAs } from './encode.ts';
import { equalTo } from './statements.ts';
import type { Table } from './table.ts';

/** A table that records are delivered to. An update sets the columns it is given and leaves the others. */
export class SqlDestination implements Destination {
  readonly idempotent = false;
  readonly location: string;
  readonly #database: SqlDatabase;
  readonly #target: DestinationTarget;

  constructor(database: SqlDatabase, target: DestinationTarget) {
    this.location = `${database.location}/${target.resource}`;
    this.#database = database;
    this.#target = target;
  }

  async isUnique(data: JsonObject): Promise<boolean> {
    const { table, idColumn } = await this.#describe({});
    return idColumn === table.idColumn && givenValue(table, data, idColumn) !== null;
  }

  async create(data: JsonObject, call: CallContext = {}): Promise<string> {
    const { table, idColumn } = await this.#describe(call);
    const given = givenValue(table, data, idColumn);
    if (given === null && !idColumn.generated) {
      throw refusal(
        `A new row of ${quote(table.name)} would have no ${quote(idColumn.name)} to find it by.`,
        'Put that column in the data, or use an id column that the database numbers.',
      );
    }
    try {
      const id = await this.#database.write(call, (session) => this.#database.insert(session, table, data, idColumn));
      if (id !== null || given !== null) return String(id ?? given);
      throw new ConnectorError('in-doubt', `The insert into ${quote(table.name)} gave no ${quote(idColumn.name)}.`, {
        hint: 'Put that column in the data, or look for a trigger that redirects the insert.',
      });
    } catch (error) {
      if (!(error instanceof ConnectorError) || error.failure !== 'duplicate' || given === null) throw error;
      throw duplicateOf(error, (await this.get(String(given), call))?.id);
    }
  }

  async update(id: string, data: JsonObject, call: CallContext = {}): Promise<void> {
    const { table, idColumn } = await this.#describe(call);
    const fields = Object.entries(data).filter(([name, value]) => {
      if (table.find(name) !== idColumn) return true;
      if (value === null || isStoredAs(this.#database.dialect, idColumn, value, id)) return false;
      throw refusal(
        `The update would change ${quote(idColumn.name)}, by which the row ${quote(id)} of ${quote(table.name)} is found.`,
        'Leave that column out of the data, or choose an id column that never changes.',
      );
    });
    await this.#change(id, Object.fromEntries(fields), call);
  }

  delete(id: string, call: CallContext = {}): Promise<void> {
    return this.#change(id, undefined, call);
  }

  async find(match: JsonObject, call: CallContext = {}): Promise<DestinationRecord[]> {
    if (Object.keys(match).length === 0) throw emptyMatch();
    const { table, idColumn } = await this.#describe(call);
    const rows = await this.#database.rows(
      this.#database.build(table).select({ ...everything(idColumn), filter: equalTo(match), limit: 2 }),
      call,
    );
    return rows.map((row) => toRecord(table, idColumn, row));
  }

  async get(id: string, call: CallContext = {}): Promise<DestinationRecord | undefined> {
    const { table, idColumn } = await this.#describe(call);
    const found = await this.find({ [idColumn.name]: id }, call);
    if (found.length > 1) throw severalMatches('row', table.name, idColumn.name, id);
    return found[0];
  }

  async *list(call: CallContext = {}): AsyncIterable<DestinationRecord[]> {
    const { table, idColumn } = await this.#describe(call);
    for await (const rows of this.#database.pages(this.#database.build(table).select(everything(idColumn)), call)) {
      yield rows.map((row) => toRecord(table, idColumn, row));
    }
  }

  stores(field: string, sent: Json, held: Json | undefined): boolean {
    const column = this.#database.knownTable(this.#target.resource)?.find(field);
    return column !== undefined && isStoredAs(this.#database.dialect, column, sent, held ?? null);
  }

  async #change(id: string, data: JsonObject | undefined, call: CallContext): Promise<void> {
    const { table, idColumn } = await this.#describe(call);
    const database = this.#database;
    const error = await database.write(call, (session) =>
      database.changeByKey(session, table, idColumn.name, id, data),
    );
    if (error) throw error;
  }

  async #describe(call: CallContext): Promise<{ table: Table; idColumn: Column }> {
    const { resource, idField } = this.#target;
    const table = await this.#database.table(resource, call);
    const usual = idField === undefined ? (table.find('id') ?? table.idColumn) : undefined;
    return { table, idColumn: usual ?? table.column(idField ?? 'id') };
  }
}

function everything(idColumn: Column): { also?: Column } {
  return idColumn.hidden ? { also: idColumn } : {};
}

function toRecord(table: Table, idColumn: Column, row: JsonObject): DestinationRecord {
  const id = getField(row, idColumn.name) ?? null;
  if (id !== null) return { id: String(id), fields: row };
  throw refusal(
    `A row of ${quote(table.name)} has no ${quote(idColumn.name)}.`,
    'Choose an id column that every row has a value in.',
  );
}
