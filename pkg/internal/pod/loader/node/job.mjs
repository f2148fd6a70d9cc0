// Serves a plain script: each call runs it in a new process, and its exit code is the result.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { LoadError } from "./failure.mjs";

const STOP_MS = 5000;

/**
 * A script must not run before its first call, so the load checks only its syntax.
 * @param {string} file
 * @param {string[]} flags for node
 * @returns {import("./server.mjs").Listener}
 */
export function loadJob(file, flags) {
  const location = fs.realpathSync(file);
  const check = spawnSync(process.execPath, ["--check", location], { encoding: "utf8" });
  if (check.status !== 0) {
    const log = String(check.stderr).replaceAll(location, file);
    const place = log.split("\n").find((line) => line.startsWith(`${file}:`)) ?? file;
    throw new LoadError(`${place}: ${/^\w*Error: .*/m.exec(log)?.[0] ?? "node --check failed"}`, log);
  }
  return (req, res) => runJob(file, [...flags, location], req, res);
}

/**
 * The request's body is the script's standard input. What it prints goes to the function's log.
 * @param {string} file
 * @param {string[]} args
 * @param {import("node:http").IncomingMessage} req
 * @param {import("node:http").ServerResponse} res
 */
async function runJob(file, args, req, res) {
  const child = spawn(process.execPath, args, { stdio: ["pipe", "inherit", "inherit"] });
  // A script need not read its input.
  req.pipe(child.stdin).on("error", () => req.resume());

  // The script stops when its caller leaves, as at the function's timeout, so that a retry does not overlap it.
  const stop = () => {
    console.error("Stopping the script, because its caller has left or the function's timeout has passed");
    child.kill("SIGTERM");
    setTimeout(() => child.kill("SIGKILL"), STOP_MS).unref();
  };
  res.once("close", stop);
  const [code, signal] = await once(child, "exit").finally(() => res.off("close", stop));

  let ending = signal ? `was killed by ${signal}` : `exited with code ${code}`;
  if (signal === "SIGKILL" && !child.killed) ending += ", which usually means that it ran out of memory";
  if (code !== 0) console.error(`${file} ${ending}`);
  res.writeHead(code === 0 ? 200 : 500, { "content-type": "text/plain; charset=utf-8" }).end(`${file} ${ending}\n`);
}
