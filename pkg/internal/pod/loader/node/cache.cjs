// This is CommonJS because child.cjs, which uses it, is preloaded with --require.
const fs = require("node:fs");
const Module = /** @type {any} */ (require("node:module"));
const path = require("node:path");

const RESOLUTIONS_FILE = "resolutions.json";
const IN_PACKAGES = `${path.sep}node_modules${path.sep}`;

/**
 * Speeds up a load with what an earlier load of the same code has left in `dir`: V8's compiled code, which Node.js
 * checks against each file's content, and the files that the packages' `require` calls led to.
 * @param {string} dir
 * @returns {(save: boolean) => void} the function to call once the code has loaded
 */
function useStartupCache(dir) {
  // Node.js has these two from 22.10.
  Module.enableCompileCache?.(dir);
  const file = path.join(dir, RESOLUTIONS_FILE);
  // These can change where a name leads, and a function's variables can change while its code stays.
  const settings = JSON.stringify([process.execArgv, process.env.NODE_OPTIONS, process.env.NODE_PATH]);
  const saved = fs.existsSync(file) ? JSON.parse(fs.readFileSync(file, "utf8")) : {};
  /** @type {Map<string, string> | undefined} */
  let resolutions = new Map(saved.settings === settings ? saved.resolutions : []);

  const resolve = Module._resolveFilename;
  Module._resolveFilename = function (/** @type {any[]} */ ...args) {
    const [request, parent, , options] = args;
    // The app's own files may be steered by its variables, which can differ from one pod to the next.
    if (!resolutions || options || !parent?.filename?.includes(IN_PACKAGES)) return resolve.apply(this, args);
    const key = [parent.filename, request, parent.paths?.length, Object.keys(Module._extensions)].join("\0");
    const known = resolutions.get(key);
    // A package may have generated the file in the pod that saved the cache.
    if (known && fs.existsSync(known)) return known;
    const found = resolve.apply(this, args);
    if (found.includes(IN_PACKAGES)) resolutions.set(key, found);
    return found;
  };

  return (save) => {
    const learned = resolutions;
    // From now on the app may change its files.
    resolutions = undefined;
    if (!save || !learned) return;
    Module.flushCompileCache?.();
    // Several processes of one app may save at once.
    fs.writeFileSync(`${file}.${process.pid}`, JSON.stringify({ settings, resolutions: [...learned] }));
    fs.renameSync(`${file}.${process.pid}`, file);
  };
}

module.exports = { useStartupCache };
