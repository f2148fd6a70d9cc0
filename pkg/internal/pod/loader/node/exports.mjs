import fs from "node:fs";
import http from "node:http";
import { createRequire } from "node:module";
import { LoadError } from "./failure.mjs";
import { fetchListener } from "./fetch.mjs";
import { plainListener } from "./plain.mjs";

const MAX_LISTED = 12;
const FASTIFY_PLUGIN = /^[^(=]*\(\s*(fastify\b|\w+\s*,\s*_?(opts|options)\b)/;

/**
 * Returns the listener for one of a module's exports, or why there is none.
 * @param {Record<string, unknown>} namespace
 * @param {string} location
 * @param {string} file
 * @param {string} name
 * @returns {import("./server.mjs").Listener | LoadError}
 */
export function findListener(namespace, location, file, name) {
  // Most modules are settled here, without the cost of finding out whether they are CommonJS.
  return toListener(namespace[name]) ?? listenerAmong(exportsOf(namespace, location), file, name);
}

/**
 * @param {any} value
 * @returns {import("./server.mjs").Listener | undefined}
 */
function toListener(value) {
  if (value instanceof http.Server) return serverListener(value);
  if (typeof value === "function") return isClass(value) || isFastifyPlugin(value) ? undefined : plainListener(value);
  return typeof value?.fetch === "function" ? fetchListener(value) : undefined;
}

/**
 * Serves a server that does not listen itself. One that only takes WebSockets has no listener for other requests.
 * @param {http.Server} server
 * @returns {import("./server.mjs").Listener}
 */
function serverListener(server) {
  /** @type {http.RequestListener} */
  const askForUpgrade = (_req, res) => {
    // The app may have added a listener of its own since it was loaded.
    if (server.listeners("request").at(-1) === askForUpgrade) res.writeHead(426, { upgrade: "websocket" }).end();
  };
  if (server.listenerCount("request") === 0) server.on("request", askForUpgrade);
  /** @type {import("./server.mjs").Respond} */
  const respond = (req, res) => void server.emit("request", req, res);
  return Object.assign(respond, { server });
}

/**
 * @param {Record<string, unknown>} exported
 * @param {string} file
 * @param {string} name
 */
function listenerAmong(exported, file, name) {
  if (Object.keys(exported).length === 0) {
    return new LoadError(
      `${file} exports nothing and never listens; export a handler, or call listen(). ` +
        `If it is a script, each attempt to load it runs it, so give it the handler ${file}:__main__`,
    );
  }
  if (!Object.hasOwn(exported, name)) {
    return new LoadError(`${file} has no export "${name}"; it exports: ${brief(Object.keys(exported))}`);
  }
  const listener = toListener(exported[name]);
  if (listener) return listener;
  if (isFastifyPlugin(exported[name])) {
    return new LoadError(
      `${file} exports a Fastify plugin, which is no app; add a start script such as "fastify start ${file}"`,
    );
  }
  return new LoadError(
    `export "${name}" of ${file} is ${kindOf(exported[name])}; ` +
      "it must be a function (req, res), an object with a fetch(request) method or an http.Server",
  );
}

/**
 * `import` sees only those exports of a CommonJS module that show in its text.
 * @param {Record<string, unknown>} namespace
 * @param {string} location
 * @returns {Record<string, unknown>}
 */
function exportsOf(namespace, location) {
  const isCommonJS = fs.realpathSync.native(location) in createRequire(location).cache;
  if (!isCommonJS) return namespace;
  const exported = namespace.default;
  if (typeof exported === "function") return { default: exported, ...exported };
  return Object(exported) === exported && !Array.isArray(exported) ? Object(exported) : { default: exported };
}

/** @param {unknown} value */
function isClass(value) {
  return typeof value === "function" && /^class\s/.test(Function.prototype.toString.call(value));
}

/**
 * A plugin takes two arguments as a handler does, and would fail at every call.
 * @param {unknown} value
 */
function isFastifyPlugin(value) {
  if (typeof value !== "function") return false;
  return Symbol.for("skip-override") in value || FASTIFY_PLUGIN.test(Function.prototype.toString.call(value));
}

/** @param {unknown} value */
function kindOf(value) {
  if (value === null || value === undefined) return String(value);
  if (isClass(value)) return "a class";
  if (value instanceof Promise) return "a promise";
  return typeof value === "object" ? "an object with no fetch method" : `a ${typeof value}`;
}

/** @param {string[]} names */
export function brief(names) {
  const listed = names.toSorted().slice(0, MAX_LISTED).join(", ") || "nothing";
  return names.length > MAX_LISTED ? `${listed} and ${names.length - MAX_LISTED} more` : listed;
}
