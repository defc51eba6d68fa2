import { defineConfig } from 'vite';

export default defineConfig({
  // Relative addresses let a proxy show the console under any path.
  base: './',
  build: {
    outDir: '../dist/console',
    emptyOutDir: true,
    target: ['chrome123', 'firefox135', 'safari18.4'],
    // The content security policy allows no data: address.
    assetsInlineLimit: 0,
    modulePreload: false,
    license: { fileName: 'LICENSES.md' },
  },
});
