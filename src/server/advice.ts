import { listOf } from '../core/text.ts';
import { Refusal, troubleOf } from './refusal.ts';
import type { Route } from './route.ts';

/** An option of the command line, where it stands as a word of its own. */
const OPTION = /(?<=^|[\s`])(?:--[a-z]+(?:-[a-z]+)*|-[kc])(?=$|[\s.,;`])/g;

/** The options whose query parameter is not their name in camel case. */
const PARAMETERS: Partial<Record<string, string>> = {
  '-k': 'key',
  '-c': 'collection',
  '--input-format': 'format',
  '--no-header': 'header=false',
};

/** The engine gives its advice in the words of the command line. This adds how a caller of the route can follow it. */
export function withApiAdvice(error: unknown, route: Route, run: string): Refusal {
  const trouble = troubleOf(error);
  const advice =
    trouble.code === 'RUN_HELD'
      ? `Over HTTP, look at it with GET /v1/runs/${run}/preview, then POST /v1/runs/${run}/approve or /discard.`
      : parameterAdvice(`${trouble.detail} ${trouble.hint}`, route);
  return new Refusal(advice ? { ...trouble, hint: `${trouble.hint} ${advice}` } : trouble);
}

function parameterAdvice(text: string, { query }: Route): string | undefined {
  const pairs = [...new Set(text.match(OPTION))].flatMap((option) => {
    const parameter = PARAMETERS[option] ?? option.slice(2).replace(/-(.)/g, (_, letter) => letter.toUpperCase());
    return query && Object.hasOwn(query.shape, parameter.split('=')[0]!) ? [`${option} is \`${parameter}\``] : [];
  });
  return pairs.length > 0 ? `In a request's query, ${listOf(pairs)}.` : undefined;
}
