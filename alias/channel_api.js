const leveret = require('leveret');
const announce = require('./lib/announce.js');

exports.connect = async (url, options) => announce(url, await leveret.connect(url, options));
exports.credentials = leveret.credentials;
exports.IllegalOperationError = leveret.IllegalOperationError;
