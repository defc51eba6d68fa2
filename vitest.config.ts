import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';

const timeouts = { testTimeout: 60_000, hookTimeout: 120_000 };

export default defineConfig({
  test: {
    globalSetup: 'test/support/fresh-command.ts',
    // Vitest would leave one core idle, which on two is half.
    maxWorkers: Math.min(4, availableParallelism()),
    projects: [
      { test: { name: 'unit', include: ['test/**/*.test.ts'], exclude: ['test/services/**'], ...timeouts } },
      { test: { name: 'services', include: ['test/services/**/*.test.ts'], ...timeouts } },
    ],
  },
});
