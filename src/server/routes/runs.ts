import { z } from '@hono/zod-openapi';
import { defineRoute, idleRun, withRun } from '../route.ts';
import {
  changeFilter,
  changePage,
  collectionName,
  next,
  optionalCollection,
  paging,
  runKind,
  runStatus,
  runView,
} from '../schemas.ts';

export const runRoutes = [
  defineRoute({
    id: 'startRun',
    method: 'post',
    path: '/v1/runs',
    summary: 'Start a run',
    description: 'The run lives in the ledger: it survives a restart, and any replica can take its next request.',
    access: 'write',
    lane: 'write',
    body: z.strictObject({ name: z.string().min(1).max(200).optional().describe('A label for the console.') }),
    reply: z.object({ run: z.string() }),
    async handle({ engine, body }) {
      const run = await engine.startRun({ kind: 'service', ...body });
      await run.leaveOpen();
      return { run: run.id };
    },
  }),
  defineRoute({
    id: 'listRuns',
    method: 'get',
    path: '/v1/runs',
    summary: 'List runs, newest first',
    access: 'read',
    lane: 'read',
    query: z.strictObject({
      collection: collectionName.optional(),
      kind: runKind.optional(),
      name: z.string().optional(),
      status: runStatus.optional(),
      ...paging(50, 500),
    }),
    reply: z.object({ runs: z.array(runView), next }),
    handle: ({ engine, query }) => engine.listRuns(query),
  }),
  defineRoute({
    id: 'showRun',
    method: 'get',
    path: '/v1/runs/{run}',
    summary: 'Show a run',
    access: 'read',
    lane: 'read',
    reply: runView,
    handle: ({ engine, run }) => engine.showRun(run),
  }),
  defineRoute({
    id: 'previewChanges',
    method: 'get',
    path: '/v1/runs/{run}/preview',
    summary: "Look at a run's changes",
    description: 'Works whatever became of the run. It releases nothing, so nothing seen here can be committed.',
    access: 'read',
    lane: 'read',
    query: z.strictObject({ collection: optionalCollection, ...changeFilter }),
    reply: changePage,
    handle: ({ engine, run, query }) => engine.readChanges(run, query),
  }),
  defineRoute({
    id: 'discardRun',
    method: 'post',
    path: '/v1/runs/{run}/discard',
    summary: 'Give up a held run or a plan',
    description: 'The baseline stays as it is.',
    access: 'write',
    lane: 'write',
    body: z.strictObject({ collection: optionalCollection }),
    reply: runView,
    async handle({ engine, run, body }) {
      await withRun(engine, run, (held) => held.discard(body.collection));
      return engine.showRun(run);
    },
  }),
  defineRoute({
    id: 'endRun',
    method: 'post',
    path: '/v1/runs/{run}/end',
    summary: 'End a run',
    description: 'What was released and not committed is in doubt from now on. A run that is never ended expires.',
    access: 'write',
    lane: 'write',
    reply: runView,
    async handle({ engine, run }) {
      await (await idleRun(engine, run)).end();
      return engine.showRun(run);
    },
  }),
];
