// OpenTelemetry's instrumentation of amqplib patches these two files as they load, and finds them by name.
require('./channel_model.js');
const hook = require('./connect.js');

/** Lets instrumentation note a connection's address. A recovering model has no one connection, so it is left out. */
module.exports = function announce(url, model) {
  if (model.connection) hook.connect(url, { connection: model.connection }, () => {});
  return model;
};
