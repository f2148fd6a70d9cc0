import { isResponse, sendResponse } from "./response.mjs";
import { context } from "./work.mjs";

/** @typedef {import("node:http").IncomingMessage} IncomingMessage */
/** @typedef {import("node:http").ServerResponse} ServerResponse */

const MAX_KEPT_BYTES = 1024 * 1024;

/**
 * Serves an object with a `fetch(request)` method.
 * @param {{fetch(request: Request, env: NodeJS.ProcessEnv, given: typeof context): unknown}} app
 * @returns {import("./server.mjs").Listener}
 */
export function fetchListener(app) {
  return async (req, res) => {
    const caller = new AbortController();
    const request = toRequest(req, res, caller.signal);
    res.on("close", () => {
      // Naming `request` keeps it alive: its signal follows ours only until it is collected.
      if (!res.writableFinished && !request.signal.aborted) caller.abort();
    });

    let response;
    try {
      response = await app.fetch(request, process.env, context);
    } catch (error) {
      if (caller.signal.aborted && error === caller.signal.reason) return;
      throw error;
    }
    if (!isResponse(response)) throw new TypeError("fetch(request) must return a Response");
    await sendResponse(res, response);
  };
}

/**
 * @param {IncomingMessage} req
 * @param {ServerResponse} res
 * @param {AbortSignal} signal
 */
function toRequest(req, res, signal) {
  const scheme = req.headers["x-forwarded-proto"] === "https" ? "https" : "http";
  const request = new Request(`${scheme}://${req.headers.host || "localhost"}${req.url}`, {
    method: req.method,
    body: hasBody(req) ? bodyStream(req, res) : null,
    duplex: "half",
    signal,
  });
  for (let i = 0; i < req.rawHeaders.length; i += 2) {
    request.headers.append(req.rawHeaders[i], req.rawHeaders[i + 1]);
  }
  return request;
}

/** @param {IncomingMessage} req */
function hasBody({ method, headers }) {
  if (method === "GET" || method === "HEAD") return false;
  return "transfer-encoding" in headers || Number(headers["content-length"]) > 0;
}

/**
 * Unlike `Readable.toWeb`, this leaves the connection usable when the body is cancelled or unread.
 * @param {IncomingMessage} req
 * @param {ServerResponse} res
 * @returns {ReadableStream<Uint8Array>}
 */
function bodyStream(req, res) {
  const chunks = req.iterator({ destroyOnReturn: false });
  /** @type {ReadableStreamDefaultController<Uint8Array>} */
  let controller;
  let isOver = false;

  const pull = async () => {
    const { done, value } = await chunks.next();
    if (isOver) return;
    isOver = Boolean(done);
    if (done) controller.close();
    else controller.enqueue(value);
  };
  const discardRest = async () => {
    isOver = true;
    await chunks.return?.();
    req.resume();
  };
  // A handler may reply first and read later. The connection cannot wait for that, so the body is kept in the stream.
  const keepRest = async () => {
    const { socket } = req;
    const noticeClose = () =>
      req.complete || controller.error(new Error("the caller left before the body had arrived"));
    socket.on("close", noticeClose);
    try {
      while (!isOver && -Number(controller.desiredSize) <= MAX_KEPT_BYTES) await pull();
      if (!isOver) throw new Error("a body of more than 1 MiB must be read before the reply ends");
    } catch (error) {
      controller.error(error);
      await discardRest();
    } finally {
      socket.off("close", noticeClose);
    }
  };
  // This must come before the listener of Node.js, which discards a body that nobody has begun to read.
  res.prependListener("finish", () => isOver || keepRest());

  return new ReadableStream(
    {
      start: (given) => {
        controller = given;
      },
      pull,
      cancel: discardRest,
    },
    { highWaterMark: 0, size: (chunk) => chunk.length },
  );
}
