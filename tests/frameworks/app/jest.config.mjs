export default {
  testMatch: ['**/*.jest.js', '**/*.runner.mjs'],
  testTimeout: 30_000,
  transform: {},
  moduleNameMapper: { '^amqplib(/callback_api)?$': 'leveret$1' },
};
