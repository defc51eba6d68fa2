import { type Call, invoke } from '../invoke.ts';
import { LEDGER_ROUTES } from '../routes/index.ts';
import type { JobContext } from './protocol.ts';

const routes = new Map(Object.values(LEDGER_ROUTES).flatMap((group) => group.map((route) => [route.id, route])));

export function answer(call: Call, { engine, signal, notify }: JobContext): ReturnType<typeof invoke> {
  return invoke(routes.get(call.route)!, call, { engine, signal, announce: (event) => notify({ event }) });
}
