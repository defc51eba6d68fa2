import { z } from 'zod';
import { jsonObject, jsonValue } from '../json.ts';
import { numbers, paging } from './settings.ts';

const address = {
  resource: z.string().describe('A path below the base address. `{name}` stands for a value of `params`.'),
  params: jsonObject.optional().describe('Values for the `{name}` parts of `resource`.'),
  query: jsonObject.optional().describe('The query. An array repeats its name; null is left out.'),
  headers: z
    .record(z.string(), z.union([z.string(), z.number(), z.boolean()]))
    .optional()
    .describe('Headers for this call.'),
};

const id = z.union([z.string(), z.number()]).describe('Added to the path as one more part.');
const payload = { data: jsonValue.describe('Sent as JSON.'), numbers: numbers.optional() };
const idempotency_key = z.string().min(1).optional().describe('Sent in `idempotency_header`, if the slot has one.');

const VERBS = ['GET', 'HEAD', 'OPTIONS', 'POST', 'PUT', 'PATCH', 'DELETE'] as const;

export function requestWrites({ verb, read_only }: { verb: string; read_only?: boolean | undefined }): boolean {
  return !read_only && verb !== 'GET' && verb !== 'HEAD' && verb !== 'OPTIONS';
}

export const httpMethods = {
  list: {
    summary: 'Reads every page of a list, and gives its records.',
    args: z.strictObject({
      ...address,
      records: z.string().optional().describe('Dotted path of the records. Found unaided if there is one list.'),
      paging: paging.optional().describe("Replaces the connector's `paging`."),
    }),
    examples: [{ resource: 'api/v2/contacts', query: { state: 'verified' } }],
    writes: false,
  },
  get: {
    summary: 'Sends GET, and gives the reply.',
    args: z.strictObject({ ...address, id: id.optional() }),
    examples: [{ resource: 'api/v2/contacts', id: 17 }],
    writes: false,
  },
  create: {
    summary: 'Sends POST, and gives the reply.',
    args: z.strictObject({ ...address, ...payload, idempotency_key }),
    examples: [{ resource: 'api/v2/contacts', data: { name: 'Ada', email: 'ada@example.com' } }],
    writes: true,
  },
  update: {
    summary: 'Sends PUT, and gives the reply.',
    args: z.strictObject({ ...address, id, ...payload, idempotency_key }),
    examples: [{ resource: 'api/v2/contacts', id: 17, data: { name: 'Ada King' } }],
    writes: true,
  },
  delete: {
    summary: 'Sends DELETE, and gives the reply or null.',
    args: z.strictObject({ ...address, id, idempotency_key }),
    examples: [{ resource: 'api/v2/contacts', id: 17 }],
    writes: true,
  },
  request: {
    summary: 'Sends any request, and gives `{ status, headers, body }`.',
    args: z.strictObject({
      verb: z.enum(VERBS).describe('The HTTP method.'),
      ...address,
      id: id.optional(),
      data: jsonValue.optional().describe('Sent as JSON.'),
      form: jsonObject.optional().describe('Sent as a URL-encoded form, instead of `data`.'),
      numbers: numbers.optional(),
      idempotency_key,
      read_only: z.boolean().optional().describe('It changes nothing: repeat it freely, and send it in a dry run.'),
    }),
    examples: [{ verb: 'PUT' as const, resource: 'api/v2/contacts/{id}/restore', params: { id: 17 } }],
    writes: requestWrites,
  },
};
