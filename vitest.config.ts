import { defineConfig } from 'vitest/config';

const timeouts = { testTimeout: 60_000, hookTimeout: 120_000 };

export default defineConfig({
  test: {
    globalSetup: 'test/support/fresh-command.ts',
    projects: [
      { test: { name: 'unit', include: ['test/**/*.test.ts'], exclude: ['test/services/**'], ...timeouts } },
      { test: { name: 'services', include: ['test/services/**/*.test.ts'], ...timeouts } },
    ],
  },
});
