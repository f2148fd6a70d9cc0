import { isResponse, sendResponse } from "./response.mjs";

/** @typedef {import("node:http").ServerResponse} ServerResponse */

const BINARY = { headers: { "content-type": "application/octet-stream" } };

/**
 * Serves a `(req, res)` handler. If it returns data and leaves `res` alone, the data is the reply.
 * @param {(req: import("node:http").IncomingMessage, res: ServerResponse) => any} handler
 * @returns {import("./server.mjs").Listener}
 */
export function plainListener(handler) {
  const mayReplyLater = canReachResponse(handler);

  /**
   * @param {ServerResponse} res
   * @param {unknown} value
   */
  function finish(res, value) {
    if (res.headersSent || (mayReplyLater && !isData(value))) return undefined;
    return sendValue(res, value);
  }

  return (req, res) => {
    const result = handler(req, res);
    if (typeof result?.then !== "function") return finish(res, result);
    return Promise.resolve(result).then((value) => finish(res, value));
  };
}

/**
 * A handler that never receives `res`, like `() => console.log("tick")`, is done when it returns.
 * @param {Function} handler
 */
function canReachResponse(handler) {
  // `length` leaves out rest and default parameters, and says little about a bound function.
  const hidesParameters = /^[^)]*(\.\.\.|,)|\barguments\b|\[native code\]/;
  return handler.length >= 2 || hidesParameters.test(Function.prototype.toString.call(handler));
}

/**
 * Tells data from what an arrow function returns by accident, such as a timer or a stream.
 * @param {unknown} value
 */
function isData(value) {
  if (typeof value !== "object" || value === null) return typeof value === "string";
  const prototype = Object.getPrototypeOf(value);
  return (
    prototype === Object.prototype ||
    prototype === null ||
    Array.isArray(value) ||
    value instanceof Uint8Array ||
    isResponse(value)
  );
}

/**
 * @param {ServerResponse} res
 * @param {unknown} value
 * @returns {Promise<void> | undefined}
 */
function sendValue(res, value) {
  if (value === undefined || value === null) {
    res.writeHead(204).end();
  } else if (typeof value === "string") {
    sendBody(res, "text/plain; charset=utf-8", value);
  } else if (value instanceof Uint8Array) {
    sendBody(res, "application/octet-stream", value);
  } else if (isResponse(value)) {
    return sendResponse(res, value);
  } else if (value instanceof ArrayBuffer || value instanceof Blob) {
    // As JSON, these and streams would lose their content.
    return sendResponse(res, new Response(value, BINARY));
  } else if (Symbol.asyncIterator in Object(value)) {
    return sendResponse(res, new Response(/** @type {any} */ (ReadableStream).from(value), BINARY));
  } else {
    sendBody(res, "application/json", JSON.stringify(value));
  }
  return undefined;
}

/**
 * @param {ServerResponse} res
 * @param {string} defaultType
 * @param {string | Uint8Array} body
 */
function sendBody(res, defaultType, body) {
  if (!res.hasHeader("content-type")) res.setHeader("content-type", defaultType);
  if (res.hasHeader("content-length") && res.req.method !== "HEAD") {
    res.setHeader("content-length", Buffer.byteLength(body));
  }
  res.end(body);
}
