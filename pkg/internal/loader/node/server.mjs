import { once } from "node:events";
import http from "node:http";
import net from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import { adopt } from "./listen.cjs";

/**
 * Answers a request. It may throw, or return a promise that rejects.
 * @typedef {(req: http.IncomingMessage, res: http.ServerResponse) => Promise<unknown> | undefined} Respond
 */

/** @typedef {(req: http.IncomingMessage, socket: import("node:stream").Duplex, head: Buffer) => unknown} Upgrade */

/** @typedef {Respond & {upgrade?: Upgrade}} Listener */

/** @typedef {Listener | import("./listen.cjs").Listening} App */

// Twice what the gateway lets in, to leave room for the headers that it adds.
const MAX_HEADER_BYTES = 128 * 1024;
const BACKLOG = 4096;
const POLL_MS = 50;

/** The function's port, which answers 503 until it is given a listener. */
export class FunctionServer {
  /** @type {Listener} */
  #listener = (_req, res) => void replyWithStatus(res, 503);
  #draining = false;
  /** @type {(() => void) | undefined} */
  #drainApp;

  // The gateway owns every timeout. Closing an idle connection here would race with its next call.
  #server = http.createServer(
    { keepAliveTimeout: 0, requestTimeout: 0, headersTimeout: 0, maxHeaderSize: MAX_HEADER_BYTES },
    (req, res) => {
      if (this.#draining) res.setHeader("connection", "close");
      try {
        this.#listener(req, res)?.catch((error) => fail(res, error));
      } catch (error) {
        fail(res, error);
      }
    },
  );

  /**
   * @param {number} port
   * @param {string} [host] all addresses if left out
   * @returns {Promise<number>} the port
   */
  async listen(port, host) {
    // By default, headers past a count are dropped silently.
    this.#server.maxHeadersCount = 0;
    await once(this.#server.listen({ port, host, backlog: BACKLOG }), "listening");
    return /** @type {import("node:net").AddressInfo} */ (this.#server.address()).port;
  }

  /** @param {App} app */
  serve(app) {
    if (typeof app === "function") {
      this.#listener = app;
      // Without this, a request that asks for an upgrade is an ordinary one.
      if (app.upgrade) this.#server.on("upgrade", app.upgrade);
      return;
    }
    // The app's own server gets whole connections, so that its options and events work as they do on its own port.
    const { server, address } = app;
    this.#server.removeAllListeners("connection");
    this.#server.on("connection", (socket) => (server ? server.emit("connection", socket) : relay(socket, address)));
    this.#drainApp = server ? adopt(server) : app.drain;
  }

  /** @param {boolean} holds whether the port keeps the process from ending */
  holdProcess(holds) {
    if (holds) this.#server.ref();
    else this.#server.unref();
  }

  /** Closing a connection after a reply is safe, but closing an idle one races with its next call. */
  drain() {
    if (!this.#draining) this.#drainApp?.();
    this.#draining = true;
  }

  /** @param {number} seconds how long to wait at most */
  async awaitNoCallers(seconds) {
    this.drain();
    const callers = () => new Promise((resolve) => this.#server.getConnections((_error, count) => resolve(count)));
    const deadline = Date.now() + seconds * 1000;
    while (Date.now() < deadline && (await callers())) await delay(POLL_MS);
  }

  close() {
    this.#server.close();
  }
}

/**
 * Passes a connection on to a server in another process.
 * @param {net.Socket} caller
 * @param {net.AddressInfo | string} address
 */
function relay(caller, address) {
  const target = typeof address === "string" ? { path: address } : { host: address.address, port: address.port };
  const app = net.connect({ ...target, noDelay: true, allowHalfOpen: true });
  caller.on("error", () => app.destroy()).on("close", () => app.destroy());
  app.on("error", () => caller.destroy());
  caller.pipe(app).pipe(caller);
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
  for (const name of res.getHeaderNames()) res.removeHeader(name);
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
