const leveret = require('leveret/callback_api');
const announce = require('./lib/announce.js');

exports.connect = (...args) => {
  const callback = typeof args.at(-1) === 'function' ? args.pop() : undefined;
  if (!callback) return leveret.connect(...args);
  return leveret.connect(...args, (error, model) => callback(error, model && announce(args[0], model)));
};
exports.credentials = leveret.credentials;
exports.IllegalOperationError = leveret.IllegalOperationError;
