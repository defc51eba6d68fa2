import type { Sql, SqlValue } from './store.ts';

type Row<T> = { id: number } & { [Name in keyof T]: SqlValue };

/** A table with a generated `id`, whose columns are the properties of `T` in snake case. */
export class Table<T extends Row<T>> {
  readonly #names: Exclude<keyof T & string, 'id'>[];
  readonly #select: string;
  readonly #insert: string;
  readonly #table: string;

  constructor(table: string, names: Exclude<keyof T & string, 'id'>[]) {
    const columns = names.map(columnOf);
    this.#table = table;
    this.#names = names;
    this.#select = `SELECT id, ${names.map((name) => `${columnOf(name)} AS "${name}"`).join(', ')} FROM ${table}`;
    this.#insert = `INSERT INTO ${table} (${columns.join(', ')}) VALUES (${names.map(() => '?').join(', ')}) RETURNING id`;
  }

  all(sql: Sql, where: string, ...params: SqlValue[]): Promise<T[]> {
    return sql.all<T>(`${this.#select} WHERE ${where}`, ...params);
  }

  allIn(sql: Sql, column: string, values: readonly SqlValue[]): Promise<T[]> {
    return sql.allIn<T>(`${this.#select} WHERE ${column} IN (?)`, [], values);
  }

  get(sql: Sql, where: string, ...params: SqlValue[]): Promise<T | undefined> {
    return sql.get<T>(`${this.#select} WHERE ${where}`, ...params);
  }

  async insert(sql: Sql, values: Omit<T, 'id'>): Promise<T> {
    const { id } = (await sql.get<{ id: number }>(this.#insert, ...this.#names.map((name) => (values as T)[name])))!;
    return { ...values, id } as T;
  }

  /** Writes the columns in which `changes` differs from `row`, and updates `row`. */
  async update(sql: Sql, row: T, changes: Partial<T>): Promise<void> {
    const names = this.#names.filter((name) => changes[name] !== undefined && changes[name] !== row[name]);
    if (names.length === 0) return;
    const assignments = names.map((name) => `${columnOf(name)} = ?`).join(', ');
    await sql.run(
      `UPDATE ${this.#table} SET ${assignments} WHERE id = ?`,
      ...names.map((name) => changes[name]!),
      row.id,
    );
    for (const name of names) row[name] = changes[name]!;
  }
}

function columnOf(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}
