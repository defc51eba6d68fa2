const TYPES: ReadonlyMap<string, string> = new Map([
  ['sqlite', 'sqlite'],
  ['postgres', 'postgres'],
  ['postgresql', 'postgres'],
  ['mysql', 'mysql'],
  ['mariadb', 'mysql'],
  ['mssql', 'mssql'],
  ['sqlserver', 'mssql'],
  ['mongodb', 'mongodb'],
  ['mongodb+srv', 'mongodb'],
]);

/** The type of the connector that reads a URL, if it is a database's. */
export function databaseTypeOf(text: string): string | undefined {
  return TYPES.get(/^(?:sqlite(?=:)|[a-z+]+(?=:\/\/))/.exec(text)?.[0] ?? '');
}

export function isDatabaseUrl(text: string): boolean {
  return databaseTypeOf(text) !== undefined;
}
