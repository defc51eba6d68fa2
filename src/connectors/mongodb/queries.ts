import type { Document } from 'mongodb';
import { quote } from '../../core/text.ts';
import { refusal } from '../database-failure.ts';
import { isJsonObject, type Json, type JsonObject } from '../json.ts';
import { isWrapper, type Values } from './values.ts';

const LOGICAL = ['$and', '$or', '$nor'];

const isOperators = (value: Json): value is JsonObject =>
  isJsonObject(value) && !isWrapper(value) && Object.keys(value).some((name) => name.startsWith('$'));

/** Matches a field that is one of `candidates`, and not an array that holds one. No value is read as an operator. */
export function isOneOf(field: string, candidates: readonly unknown[]): Document {
  if (field.startsWith('$')) {
    throw refusal(
      `${quote(field)} is an operator, where a field was expected.`,
      'Match by equality, or use `condition`.',
    );
  }
  const scalar = candidates.some(Array.isArray) || field === '_id' ? {} : { $not: { $type: 'array' } };
  return { [field]: { ...(candidates.length === 1 ? { $eq: candidates[0] } : { $in: candidates }), ...scalar } };
}

export function equalityQuery(values: Values, fields: JsonObject): Document {
  return { $and: Object.entries(fields).map(([field, value]) => isOneOf(field, values.candidates(value))) };
}

/** Refuses an operator where it would be taken for a value, and so match nothing without a word. */
export function refuseOperators(fields: JsonObject): void {
  const field = Object.keys(fields).find((name) => isOperators(fields[name]!));
  if (field === undefined) return;
  throw refusal(
    `The filter has an operator for ${quote(field)}, but matches by equality only.`,
    'Give a plain value, and put operators in `condition`.',
  );
}

/** A user's query, in which text also matches what reads as that text: an id from one query works in the next. */
export function userQuery(values: Values, query: JsonObject): Document {
  const parts = Object.entries(query).map(([name, value]): [string, unknown] => {
    if (LOGICAL.includes(name) && Array.isArray(value) && value.every(isJsonObject)) {
      return [name, value.map((branch) => userQuery(values, branch))];
    }
    if (name.startsWith('$')) return [name, values.toBson(value)];
    if (typeof value === 'string') return [name, widen(values, { $eq: value })];
    return [name, isOperators(value) ? widen(values, value) : values.toBson(value)];
  });
  return Object.fromEntries(parts);
}

function widen(values: Values, operators: JsonObject): Document {
  const widened = values.toDocument(operators);
  for (const [one, many] of [
    ['$eq', '$in'],
    ['$ne', '$nin'],
  ] as const) {
    const [single, list] = [operators[one], operators[many]];
    if (Array.isArray(list)) {
      widened[many] = list.flatMap((value) => values.candidates(value));
    } else if (typeof single === 'string' && list === undefined) {
      delete widened[one];
      widened[many] = values.candidates(single);
    }
  }
  return widened;
}
