import fs from "node:fs";
import http from "node:http";
import { createRequire } from "node:module";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { LoadError } from "./failure.mjs";
import { fetchListener } from "./fetch.mjs";
import { plainListener } from "./plain.mjs";

const MAX_LISTED = 12;

/**
 * Imports the handler that an order names.
 * @param {import("./agent.mjs").Order} order
 * @returns {Promise<import("./server.mjs").Listener>}
 */
export async function load({ dir, handler, env }) {
  Object.assign(process.env, env);
  process.chdir(dir);

  const [givenFile, givenName] = handler.split(":");
  const file = givenFile || "index.js";
  const name = givenName || "default";
  const location = path.resolve(dir, file);
  if (!fs.statSync(location, { throwIfNoEntry: false })?.isFile()) {
    throw new LoadError(`${file} not found; the code has: ${brief(listFiles(dir))}`);
  }

  const namespace = await import(pathToFileURL(location).href);
  // Most modules are settled here, without the cost of finding out whether they are CommonJS.
  return toListener(namespace[name]) ?? requireListener(exportsOf(namespace, location), file, name);
}

/**
 * @param {any} value
 * @returns {import("./server.mjs").Listener | undefined}
 */
function toListener(value) {
  if (value instanceof http.Server) return serverListener(value);
  if (typeof value === "function") return isClass(value) ? undefined : plainListener(value);
  return typeof value?.fetch === "function" ? fetchListener(value) : undefined;
}

/**
 * Passes events on to a server that does not listen itself. WebSocket libraries attach to one.
 * @param {http.Server} server
 * @returns {import("./server.mjs").Listener}
 */
function serverListener(server) {
  /** @type {import("./server.mjs").Listener} */
  const listener = (req, res) => {
    if (!server.emit("request", req, res)) res.writeHead(426, { upgrade: "websocket" }).end();
    return undefined;
  };
  if (server.listenerCount("upgrade") > 0) listener.upgrade = (...event) => server.emit("upgrade", ...event);
  return listener;
}

/**
 * @param {Record<string, unknown>} exported
 * @param {string} file
 * @param {string} name
 */
function requireListener(exported, file, name) {
  if (Object.keys(exported).length === 0) {
    throw new LoadError(`${file} exports nothing; export the handler or the app, and do not call listen()`);
  }
  if (!Object.hasOwn(exported, name)) {
    throw new LoadError(`${file} has no export "${name}"; it exports: ${brief(Object.keys(exported))}`);
  }
  const listener = toListener(exported[name]);
  if (listener) return listener;
  throw new LoadError(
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
  return Object(exported) === exported && !Array.isArray(exported) ? Object(exported) : { default: exported };
}

/** @param {unknown} value */
function isClass(value) {
  return typeof value === "function" && /^class\s/.test(Function.prototype.toString.call(value));
}

/** @param {unknown} value */
function kindOf(value) {
  if (value === null || value === undefined) return String(value);
  if (isClass(value)) return "a class";
  if (value instanceof Promise) return "a promise";
  return typeof value === "object" ? "an object with no fetch method" : `a ${typeof value}`;
}

/** @param {string} dir */
function listFiles(dir) {
  return fs
    .readdirSync(dir, { withFileTypes: true })
    .filter((entry) => !entry.name.startsWith("."))
    .map((entry) => (entry.isDirectory() ? `${entry.name}/` : entry.name));
}

/** @param {string[]} names */
function brief(names) {
  const listed = names.toSorted().slice(0, MAX_LISTED).join(", ") || "nothing";
  return names.length > MAX_LISTED ? `${listed} and ${names.length - MAX_LISTED} more` : listed;
}
