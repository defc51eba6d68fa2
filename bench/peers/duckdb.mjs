// Runs a script in DuckDB, and prints the rows of its last statement. Usage: duckdb.mjs DATABASE SCRIPT
import { DuckDBInstance } from '@duckdb/node-api';

const [database, script] = process.argv.slice(2);
const instance = await DuckDBInstance.create(database, {
  // Compressing the baseline costs more time than it saves.
  force_compression: 'uncompressed',
  preserve_insertion_order: 'false',
  // Otherwise some runs rewrite much of the baseline to drop its deleted rows, and take half as long again.
  max_vacuum_tasks: '0',
  autoinstall_known_extensions: 'false',
});
const connection = await instance.connect();
const result = await connection.runAndReadAll(script);
console.log(JSON.stringify(result.getRowObjectsJson()));
connection.closeSync();
instance.closeSync();
