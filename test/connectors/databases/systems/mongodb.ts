import { MongoClient } from 'mongodb';
import { startMongodb } from '../../../services/servers/mongodb.mjs';
import { uniqueName } from './sql.ts';

/** A table is a collection whose documents have the columns as fields, beside an `_id` that `rows` leaves out. */
export async function mongodbSystem(given = process.env.DELTAMARK_TEST_MONGODB_URL) {
  const server = given ? undefined : await startMongodb();
  const url = given || server.url;
  const client = await MongoClient.connect(url);
  const collection = (name) => client.db().collection(name);
  const tables = new Map();

  async function insert(name, rows) {
    if (rows.length > 0) await collection(name).insertMany(rows.map((row) => ({ ...row })));
  }

  return {
    slot: { type: 'mongodb', url },
    url,
    borrowed: !server,
    target: 'collection',
    noun: 'document',
    collection,
    insert,
    async table(columns, rows = [], name = uniqueName()) {
      tables.set(name, columns);
      await insert(name, rows);
      for (const [field, type] of Object.entries(columns)) {
        if (type === 'key' || type === 'unique') await collection(name).createIndex({ [field]: 1 }, { unique: true });
      }
      return name;
    },
    rows(name) {
      const [first] = Object.keys(tables.get(name));
      return collection(name)
        .find({}, { projection: { _id: 0 }, sort: { [first]: 1, _id: 1 } })
        .toArray();
    },
    set: (name, id, field, value) => collection(name).updateOne({ id }, { $set: { [field]: value } }),
    remove: (name, id) => collection(name).deleteOne({ id }),
    read: (name, nullField) => [
      'find',
      { collection: name, filter: nullField ? { [nullField]: null } : {}, projection: { _id: 0 } },
    ],
    add: (name, document) => ['insert_one', { collection: name, document }],
    async stop() {
      if (!server) for (const name of tables.keys()) await collection(name).drop();
      await client.close();
      await server?.stop();
    },
  };
}
