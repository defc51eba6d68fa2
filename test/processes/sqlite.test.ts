import { test } from 'vitest';
import { eightAtOnce } from './eight-at-once.ts';

test('eight processes filter and commit overlapping keys on SQLite', () => eightAtOnce('ledger.db'));
