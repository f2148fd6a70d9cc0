import { once } from "node:events";
import http from "node:http";
import { setTimeout as delay } from "node:timers/promises";
import { guard, replyWithStatus } from "./guard.cjs";
import { adopt, MAX_HEADER_BYTES } from "./listen.cjs";
import { relay } from "./relay.mjs";

/**
 * Answers a request. It may throw, or return a promise that rejects.
 * @typedef {(req: http.IncomingMessage, res: http.ServerResponse) => Promise<unknown> | undefined} Respond
 */

/** @typedef {Respond & {server?: http.Server}} Listener */

/** @typedef {Listener | import("./listen.cjs").Listening} App */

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
    guard((req, res) => {
      if (this.#draining) res.setHeader("connection", "close");
      return this.#listener(req, res);
    }),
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
    if (typeof app === "function") this.#listener = app;
    const { server } = app;
    if (server) {
      // The app's own server gets whole connections, so that its options and events work as they do on its own port.
      this.#passConnections((socket) => server.emit("connection", socket));
      this.#drainApp = adopt(server);
    } else if (typeof app !== "function") {
      this.#passConnections((socket) => relay(socket, app.address));
      this.#drainApp = app.drain;
    }
  }

  /** @param {(socket: import("node:net").Socket) => void} take */
  #passConnections(take) {
    this.#server.removeAllListeners("connection").on("connection", take);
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

  async awaitNoCallers() {
    this.drain();
    const callers = () => new Promise((resolve) => this.#server.getConnections((_error, count) => resolve(count)));
    while (await callers()) await delay(POLL_MS);
  }

  close() {
    this.#server.close();
  }
}
