import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import readline from "node:readline";
import { setTimeout as delay } from "node:timers/promises";
import { LoadError } from "./failure.mjs";
import { hasOtherWorkers } from "./group.mjs";
import { isReadAtStart } from "./restart.mjs";

const MAX_TAIL_CHARACTERS = 2000;
const POLL_MS = 100;

/**
 * A start command that this process can carry out itself, which saves starting another.
 * @typedef {{file: string, args: string[], preloads: string[], sourceMaps: boolean}} Script
 */

/**
 * Sets the variables that npm would, and those of a leading `env NAME=VALUE`.
 * @param {string[]} start
 * @returns {string[]} the rest of the command
 */
export function applyVariables(start) {
  if (fs.existsSync("package.json")) {
    const { name, version } = JSON.parse(fs.readFileSync("package.json", "utf8"));
    Object.assign(process.env, name && { npm_package_name: name }, version && { npm_package_version: version });
  }
  const folders = [];
  for (let dir = process.cwd(); dir !== path.dirname(dir); dir = path.dirname(dir)) {
    folders.push(path.join(dir, "node_modules", ".bin"));
  }
  process.env.PATH = [...folders, process.env.PATH].join(path.delimiter);

  const [program, ...rest] = start;
  const isForThisProcess = (/** @type {string} */ word) => /^\w+=/.test(word) && !isReadAtStart(word.split("=")[0]);
  const count = rest.findIndex((word) => !isForThisProcess(word));
  if (program !== "env" || rest[count] !== "node") return start;
  for (const assignment of rest.slice(0, count)) {
    const [name] = assignment.split("=", 1);
    process.env[name] = assignment.slice(name.length + 1);
  }
  return rest.slice(count);
}

/**
 * @param {string[]} command
 * @returns {Script | undefined}
 */
export function toScript([program, ...rest]) {
  const options = { preloads: /** @type {string[]} */ ([]), sourceMaps: false };
  for (let word = rest.shift(); program === "node" && word !== undefined; word = rest.shift()) {
    if (!word.startsWith("-")) return { ...options, file: word, args: rest };
    if (word === "--enable-source-maps") options.sourceMaps = true;
    else if (word === "-r" || word === "--require") options.preloads.push(String(rest.shift()));
    else break;
  }
  return undefined;
}

/**
 * Runs any other command below this process, which then lives and ends with it.
 * @param {string[]} command
 * @param {import("./agent.mjs").Order} order
 * @param {import("./choice.mjs").ServerChoice} choice
 * @returns {Promise<import("./listen.cjs").Listening>}
 */
export async function runCommand([program, ...args], { cacheDir, saveCache }, choice) {
  const reports = net.createServer((socket) => {
    const lines = readline.createInterface({ input: socket.unref() });
    lines.on("error", () => {});
    lines.once("line", (line) => {
      const { pid, expectsPort, servers } = JSON.parse(line);
      choice.expectsPort = expectsPort;
      const drain = () => void socket.write("drain\n");
      /** @type {() => Promise<void>} */
      const awaitIdle = async () => {
        while (hasOtherWorkers(Number(child.pid), pid)) await delay(POLL_MS);
        socket.write("finish\n");
        // The only other line that a process sends says that it is idle.
        await once(lines, "line");
      };
      choice.hear(servers.map((/** @type {object} */ server) => ({ ...server, drain, awaitIdle })));
    });
  });
  await once(reports.listen(0, "127.0.0.1").unref(), "listening");
  const { port } = /** @type {net.AddressInfo} */ (reports.address());
  const hook = JSON.stringify(path.join(import.meta.dirname, "child.cjs"));
  const child = spawn(program, args, {
    env: {
      ...process.env,
      STOKE_LOADER: JSON.stringify({ port, cacheDir, saveCache }),
      NODE_OPTIONS: `--require ${hook} ${process.env.NODE_OPTIONS ?? ""}`,
    },
    stdio: ["ignore", "inherit", "pipe"],
    // A shell passes no signal on, so they go to the whole group.
    detached: true,
  });
  process.on("SIGTERM", () => signalGroup(child, "SIGTERM")).on("exit", () => signalGroup(child, "SIGKILL"));

  let tail = "";
  child.stderr.setEncoding("utf8").on("data", (text) => {
    process.stderr.write(text);
    tail = (tail + text).slice(-MAX_TAIL_CHARACTERS);
  });
  // Unlike "exit", "close" waits for the processes below a shell, which share its output.
  const ended = once(child, "close").catch((error) => {
    throw new LoadError(`the start command's program ${program} cannot be run: ${error.code}`);
  });
  const outcome = await Promise.race([choice.choose(), ended]);
  if (Array.isArray(outcome)) {
    const [code, signal] = outcome;
    throw new LoadError(
      `the start command ended with ${signal ?? `status ${code}`} before an HTTP server listened`,
      tail,
    );
  }
  ended.then(([code, signal]) => process.exit(code ?? (signal === "SIGTERM" ? 0 : 1)));
  return outcome;
}

/**
 * @param {import("node:child_process").ChildProcess} child
 * @param {NodeJS.Signals} signal
 */
function signalGroup(child, signal) {
  try {
    process.kill(-Number(child.pid), signal);
  } catch {
    // It has ended already, or never began.
  }
}
