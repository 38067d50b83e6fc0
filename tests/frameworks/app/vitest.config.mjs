export default {
  test: {
    include: ['**/*.vitest.*', '*.runner.mjs'],
    testTimeout: 30_000,
    globals: true,
    alias: { amqplib: 'leveret' },
    setupFiles: ['./alias-packages.mjs'],
  },
};
