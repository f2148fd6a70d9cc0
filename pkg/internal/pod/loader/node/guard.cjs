// This is CommonJS because child.cjs, which uses it, is preloaded with --require.
const http = require("node:http");

/**
 * Wraps a request listener, so that its failure ends its own call and no other.
 * @param {(req: http.IncomingMessage, res: http.ServerResponse) => any} listener
 * @returns {http.RequestListener}
 */
function guard(listener) {
  return /** @this {unknown} */ function (req, res) {
    try {
      const result = listener.call(this, req, res);
      if (result instanceof Promise) result.catch((error) => fail(res, error));
    } catch (error) {
      fail(res, error);
    }
  };
}

/**
 * @param {http.ServerResponse} res
 * @param {unknown} error
 */
function fail(res, error) {
  console.error(error);
  if (res.writableEnded) return;
  if (res.headersSent) {
    // Only a cut connection can still tell the caller that the reply is incomplete.
    res.socket?.destroySoon();
    return;
  }
  // The Connection header stays, because it moves the caller off a pod that is draining.
  for (const name of res.getHeaderNames()) if (name !== "connection") res.removeHeader(name);
  replyWithStatus(res, 500);
}

/**
 * @param {http.ServerResponse} res
 * @param {number} status
 */
function replyWithStatus(res, status) {
  const reason = http.STATUS_CODES[status];
  const body = `${reason}\n`;
  res.writeHead(status, reason, { "content-type": "text/plain; charset=utf-8", "content-length": body.length });
  res.end(body);
}

module.exports = { guard, replyWithStatus };
