import { afterAll, describe } from 'vitest';
import { destinationTests } from './destination.ts';
import { faultTests } from './faults.ts';
import { sqlMethodTests } from './sql-methods.ts';
import { sqlValueTests } from './sql-values.ts';
import { writeBackTests } from './write-back.ts';

/** What every database connector must do. `system` is one of ../systems, and is stopped when the file's tests end. */
export function connectorSuite(system) {
  afterAll(() => system.stop());
  if (system.target === 'table') {
    describe('methods', () => sqlMethodTests(system));
    describe('values', () => sqlValueTests(system));
  }
  describe('write-back', () => writeBackTests(system));
  describe('destination', () => destinationTests(system));
  // The proxy reads the traffic, which a server that was lent to the suite may encrypt.
  if (system.slot.url && !system.borrowed) describe('a broken connection', () => faultTests(system));
}
