import fs from "node:fs";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { inspect, types } from "node:util";
import vm from "node:vm";

const MAX_MESSAGE_BYTES = 512;
const MAX_LOG_BYTES = 2048;
const MAX_LOG_LINE_BYTES = 300;
const RETHROW_FILE = "stoke-rethrow";
const LOADER_DIR = path.dirname(import.meta.dirname);

/** A mistake that the loader found itself, so that a trace would add nothing. */
export class LoadError extends Error {
  /**
   * @param {string} message
   * @param {string} [log] the end of what another process printed
   */
  constructor(message, log = "") {
    super(message);
    this.log = log;
  }
}

/**
 * @param {unknown} error
 * @param {string} dir the code's folder
 * @returns {import("./agent.mjs").Failure}
 */
export function describeFailure(error, dir) {
  if (error instanceof LoadError) {
    return { message: clip(error.message, MAX_MESSAGE_BYTES), log: clip(error.log.trim(), MAX_LOG_BYTES) };
  }
  if (!types.isNativeError(error) && !(error instanceof Error)) {
    const thrown = inspect(error, { breakLength: Number.POSITIVE_INFINITY }).split("\n")[0];
    return { message: clip(`the code threw ${thrown}`, MAX_MESSAGE_BYTES), log: "" };
  }

  const root = fs.existsSync(dir) ? fs.realpathSync(dir) : dir;
  const prefixes = [`${pathToFileURL(root)}/`, `${root}/`];
  /** @param {string} text */
  const relative = (text) => prefixes.reduce((rest, prefix) => rest.replaceAll(prefix, ""), text);

  const trace = stackWithSource(error).split(/\r?\n/).filter(concernsUser);
  const place = placeInTrace(trace, prefixes) ?? placeOfImport(error);
  const summary = `${error.name}: ${String(error.message).trim().split(/\r?\n/)[0]}`;
  const log = trace.map((line) => clip(relative(line), MAX_LOG_LINE_BYTES)).join("\n");
  return {
    message: clip(relative(place ? `${place}: ${summary}` : summary), MAX_MESSAGE_BYTES),
    // The start of a JavaScript trace is the end that matters.
    log: clip(log.trim(), MAX_LOG_BYTES),
  };
}

/**
 * Node.js keeps the place of a syntax error in an ES module in a hidden field, and copies it into
 * `stack` only when the error passes through a vm script.
 * @param {Error} error
 */
function stackWithSource(error) {
  const original = String(error.stack);
  try {
    vm.runInNewContext("throw error", { error }, { filename: RETHROW_FILE });
  } catch {
    // It is the same error, now decorated.
  }
  const decorated = String(error.stack);
  return /^(file:|\/)/.test(decorated) && !/^(file:|\/)/.test(original) ? decorated : original;
}

/** @param {string} line */
function concernsUser(line) {
  return !/^\s+at (.*\()?(async )?node:/.test(line) && !line.includes(`${LOADER_DIR}/node/`);
}

/**
 * Finds the innermost file:line in the user's own code, or else in a dependency.
 * @param {string[]} trace
 * @param {string[]} prefixes
 */
function placeInTrace(trace, prefixes) {
  const places = trace
    .map((line) => /^(?:\s+at (?:.*?\(|async )?)?((?:file:)?\/.+?:\d+)(?::\d+\)?)?$/.exec(line)?.[1] ?? "")
    .filter((place) => prefixes.some((prefix) => place.startsWith(prefix)));
  return places.find((place) => !place.includes("/node_modules/")) ?? places[0];
}

/**
 * A failed `import` statement has no frame, so its line is looked up in the importing file.
 * @param {Error} error
 */
function placeOfImport(error) {
  const match = /^Cannot find (?:module|package) '(.+)' imported from (\/.+)/.exec(error.message);
  if (!match || !fs.existsSync(match[2])) return undefined;
  const [, missing, importer] = match;
  const name = path.basename(missing);
  const index = fs
    .readFileSync(importer, "utf8")
    .split("\n")
    .findIndex((line) => /\b(?:from|import)\s*["']([^"']+)/.exec(line)?.[1].split("/").includes(name));
  return index < 0 ? undefined : `${importer}:${index + 1}`;
}

/**
 * @param {string} text
 * @param {number} maxBytes
 */
function clip(text, maxBytes) {
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(maxBytes));
  return text.slice(0, read);
}
