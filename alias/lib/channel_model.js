// The callback API's channels extend these, so wrapping them covers both APIs.
module.exports = require('leveret/instrumentation');
