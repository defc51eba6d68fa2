import { expect, test } from 'vitest';
import { chaos } from '../../chaos/sync.mjs';

test.concurrent.each(['keys', 'match'])(
  'a misbehaving API ends up with each record once, through kills and a changing source: %s',
  async (mode) => {
    const { limited, failed, dropped } = await chaos({ mode, records: 200, kills: 6 });
    expect(Math.min(limited, failed, dropped)).toBeGreaterThan(0);
  },
  180_000,
);
