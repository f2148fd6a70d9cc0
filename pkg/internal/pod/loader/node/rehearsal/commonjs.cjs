const { STATUS_CODES } = require("node:http");

exports.handler = async () => ({ status: STATUS_CODES[200] });
