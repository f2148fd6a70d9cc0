// This is CommonJS because child.cjs, which uses it, is preloaded with --require.
const fs = require("node:fs");
const http = require("node:http");
const net = require("node:net");
const { guard } = require("./guard.cjs");

// Twice what the gateway lets in, to leave room for the headers that it adds.
const MAX_HEADER_BYTES = 128 * 1024;
const LOOPBACK = "127.0.0.1";
const UNAVAILABLE = ["EACCES", "EADDRINUSE", "EADDRNOTAVAIL", "EAFNOSUPPORT", "ENOTFOUND", "EAI_AGAIN"];

/**
 * An HTTP server of the app that has begun to listen.
 * @typedef {object} Listening
 * @property {number} port the one that the app asked for; 0 if it asked for any, or for a path
 * @property {boolean} isOnPort whether that is $PORT
 * @property {net.AddressInfo | string} address where it does listen
 * @property {http.Server} [server] if it is in this process
 * @property {() => void} [drain] has it close each connection after its next reply
 * @property {() => Promise<void>} [awaitIdle] if it is in another process, resolves once that has nothing left to run
 */

/**
 * Every server that the app has open, whatever it is for.
 * @type {Set<net.Server>}
 */
const openServers = new Set();

/**
 * Reports the HTTP servers that listen from now on, those that began together in one call. A server listens where it
 * asks to, so that the app can call itself, or else wherever it can.
 * @param {(servers: Listening[]) => void} report
 * @returns {{isPending(): boolean, stop(): void}}
 */
function watchListeners(report) {
  const listen = /** @type {(this: net.Server, ...args: unknown[]) => net.Server} */ (net.Server.prototype.listen);
  /** @type {Set<http.Server>} */
  const pending = new Set();
  /** @type {Listening[]} */
  let batch = [];
  let watching = true;

  /** @param {http.Server} server */
  const settle = (server) => {
    if (!pending.delete(server)) return;
    // The app's own callbacks come first. They may finish its set-up, or close a server that only tried a port.
    setImmediate(() => {
      if (pending.size > 0) return;
      const servers = batch.filter((found) => found.server?.listening);
      batch = [];
      if (servers.length > 0) report(servers);
    });
  };

  net.Server.prototype.listen = /** @this {net.Server} */ function (/** @type {any[]} */ ...args) {
    if (!openServers.has(this)) openServers.add(this.once("close", () => openServers.delete(this)));
    if (!watching || !(this instanceof http.Server)) return listen.apply(this, args);
    const { port, host } = targetOf(args);
    // stoke run opens nothing to the network.
    const onlyHost = port === undefined ? undefined : process.env.STOKE_BIND;
    listen.apply(this, onlyHost ? [{ port, host: onlyHost }, args.find((arg) => typeof arg === "function")] : args);

    pending.add(this);
    const fallbacks = [
      { port: 0, host: onlyHost ?? host },
      { port: 0, host: LOOPBACK },
    ];
    const restore = interceptErrors(this, (error) => {
      const next = UNAVAILABLE.includes(String(error.code)) && fallbacks.shift();
      if (next) listen.call(this, next);
      else settle(this);
      return Boolean(next);
    });
    return this.prependOnceListener("listening", () => {
      restore();
      const address = /** @type {net.AddressInfo | string} */ (this.address());
      batch.push({ port: port ?? 0, isOnPort: port === Number(process.env.PORT), address, server: this });
      settle(this);
    });
  };

  return {
    isPending: () => pending.size + batch.length > 0,
    // The app may have wrapped the method in its turn, so it cannot be put back.
    stop: () => {
      watching = false;
    },
  };
}

/**
 * Reads the arguments of `listen`. There is no port for a path, a descriptor or a handle.
 * @param {any[]} args
 * @returns {{port?: number, host?: string}}
 */
function targetOf([first, second]) {
  const options = first && typeof first === "object" ? first : { port: typeof first === "function" ? 0 : first };
  const port = "port" in options ? Number(options.port ?? 0) : Number.NaN;
  return Number.isNaN(port) ? {} : { port, host: typeof second === "string" ? second : options.host };
}

/**
 * Hides from the app each error of a server for which `handle` returns true.
 * @param {http.Server} server
 * @param {(error: NodeJS.ErrnoException) => boolean} handle
 * @returns {() => void} the function that ends this
 */
function interceptErrors(server, handle) {
  const emit = /** @type {(event: string, ...args: unknown[]) => boolean} */ (server.emit);
  let active = true;
  server.emit = (/** @type {string} */ event, /** @type {any[]} */ ...args) =>
    (active && event === "error" && handle(args[0])) || emit.call(server, event, ...args);
  return () => {
    active = false;
  };
}

/**
 * Tells by its text whether a file is likely to listen on $PORT.
 * @param {string} file
 */
function readsPort(file) {
  return /\benv(\.PORT\b|\[["']PORT["']\])/.test(fs.readFileSync(file, "utf8"));
}

/**
 * Prepares a server of the app for the gateway's calls.
 * @param {http.Server & {maxHeaderSize?: number}} server
 * @returns {() => void} the function that has it close each connection after its next reply
 */
function adopt(server) {
  // The gateway closes idle connections itself, and would race with a server that did so first.
  server.keepAliveTimeout = 0;
  server.maxHeaderSize ??= MAX_HEADER_BYTES;
  // By default, headers past a count are dropped silently.
  server.maxHeadersCount ??= 0;
  for (const event of ["request", "checkContinue"]) {
    const listeners = /** @type {http.RequestListener[]} */ (server.rawListeners(event));
    server.removeAllListeners(event);
    // The property lets the app still find and remove its listener, as with the wrapper that `once` makes.
    for (const listener of listeners) server.on(event, Object.assign(guard(listener), { listener }));
  }
  return () => void server.prependListener("request", (_req, res) => res.setHeader("connection", "close"));
}

/**
 * Resolves once nothing but the app's servers would keep the process running. They go on listening.
 * @returns {Promise<void>}
 */
function awaitIdleProcess() {
  for (const server of openServers) server.unref();
  return new Promise((resolve) => process.once("beforeExit", () => resolve()));
}

module.exports = { adopt, awaitIdleProcess, MAX_HEADER_BYTES, readsPort, watchListeners };
