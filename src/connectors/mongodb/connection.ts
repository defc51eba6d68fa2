import type { Document } from 'mongodb';
import { quote } from '../../core/text.ts';
import type { CallContext } from '../capabilities.ts';
import type { Connection, OpenContext } from '../connector.ts';
import { refusal } from '../database-failure.ts';
import type { ServerSettings } from '../database-settings.ts';
import type { JsonObject } from '../json.ts';
import { MongoDatabase } from './database.ts';
import { MongoDestination } from './destination.ts';
import type { mongodbMethods } from './methods.ts';
import { equalityQuery, isOneOf, refuseOperators, userQuery } from './queries.ts';
import { mongodbWriteBack } from './write-back.ts';

interface Target {
  collection: string;
  filter: JsonObject;
  condition?: JsonObject | undefined;
}

export async function openMongodb(
  settings: ServerSettings,
  context: OpenContext,
): Promise<Connection<typeof mongodbMethods>> {
  const database = await MongoDatabase.open(settings, context);
  const { values } = database;
  return {
    methods: {
      async *find({ collection, filter = {}, projection, sort, limit, must_exist, extended }, call) {
        if (must_exist) await database.expectCollection(collection, call);
        const options = { projection, sort, limit, ...(extended && { promoteValues: false, useBigInt64: false }) };
        const convert = (document: Document) =>
          (extended ? values.toExtended(document) : values.toJson(document)) as JsonObject;
        yield* database.pages(collection, userQuery(values, filter), options, convert, call);
      },
      async insert_one({ collection: name, document }, call) {
        const converted = values.toNewDocument(document);
        const { insertedId } = await database.write(name, call, (collection) => collection.insertOne(converted));
        return { id: values.toJson(insertedId) };
      },
      async update_one({ update, upsert, ...target }, call) {
        const found = await locate(database, target, call);
        if (!found && !upsert) return { count: 0, created: false };
        const query = found ?? seedOf(database, target);
        const change = values.toDocument(update);
        const result = await database.write(target.collection, call, (collection) =>
          collection.updateOne(query, change, { upsert: !found }),
        );
        return { count: result.matchedCount + result.upsertedCount, created: result.upsertedCount > 0 };
      },
      async delete_one(target, call) {
        const found = await locate(database, target, call);
        if (!found) return { count: 0 };
        const result = await database.write(target.collection, call, (collection) => collection.deleteOne(found));
        return { count: result.deletedCount };
      },
    },
    writeBack: mongodbWriteBack(database),
    destination: (target) => new MongoDestination(database, target),
    close: () => database.close(),
  };
}

/** A query for exactly the one document that matches, for as long as it does; nothing if none matches. */
async function locate(database: MongoDatabase, target: Target, call: CallContext): Promise<Document | undefined> {
  const { collection, filter, condition = {} } = target;
  refuseOperators(filter);
  const parts = [equalityQuery(database.values, filter), userQuery(database.values, condition)];
  const ids = await database.idsOf(collection, { $and: parts }, call);
  if (ids.length <= 1) return ids.length === 0 ? undefined : { $and: [isOneOf('_id', ids), ...parts] };
  throw refusal(
    `Several documents of ${quote(collection)} match the filter, so none was changed.`,
    'Use a filter that identifies one document.',
  );
}

/** The query of an upsert that found nothing. MongoDB copies its equalities into the new document. */
function seedOf({ values }: MongoDatabase, { filter, condition = {} }: Target): Document {
  const fields = Object.entries(values.toNewDocument(filter));
  return { $and: [...fields.map(([name, value]) => isOneOf(name, [value])), values.toDocument(condition)] };
}
