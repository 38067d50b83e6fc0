// Has the shape that instrumentation wraps. Leveret has opened the connection by now.
exports.connect = (_url, { connection }, callback) => callback(null, connection);
