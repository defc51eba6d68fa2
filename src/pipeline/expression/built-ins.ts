import jsonata from 'jsonata';

/** One of JSONata's own functions, as an expression that names it gives it. */
export interface BuiltIn {
  signature: { validate(args: unknown[], context: unknown): unknown[] };
  implementation(this: unknown, ...args: unknown[]): unknown;
}

export function builtIn(name: string): Promise<BuiltIn> {
  return jsonata(`$${name}`).evaluate(null);
}
