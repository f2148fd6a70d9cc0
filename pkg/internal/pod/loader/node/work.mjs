import { sendMessage } from "./agent.mjs";
import { awaitIdleProcess } from "./listen.cjs";

const HOLD_MS = 3_600_000;

let tasks = 0;
/** @type {(() => void) | undefined} */
let onChange;
/** @type {NodeJS.Timeout | undefined} */
let hold;

/** The third argument of a `fetch` handler. */
export const context = Object.freeze({
  /**
   * Keeps the pod for work that outlives the reply, as a call in flight would.
   * @param {unknown} promise
   */
  waitUntil(promise) {
    countTasks(1);
    Promise.resolve(promise)
      .catch((error) => console.error("A task of waitUntil failed:", error))
      .finally(() => countTasks(-1));
  },
});

/** @param {number} change */
function countTasks(change) {
  tasks += change;
  // A task may wait on a timer that does not keep the process, as libraries that send in batches do.
  hold ??= setInterval(() => {}, HOLD_MS);
  if (tasks > 0) hold.ref();
  else hold.unref();
  onChange?.();
}

/**
 * Resolves once an app that has no caller has nothing left to run.
 * @param {import("./server.mjs").App} app
 * @returns {Promise<void>}
 */
export async function awaitIdle(app) {
  if ("awaitIdle" in app && app.awaitIdle) await app.awaitIdle();
  else await awaitIdleProcess();
}

/**
 * Tells the agent of the app's tasks from now on, and when the app is idle.
 * @param {import("node:net").Socket} agent
 * @param {Promise<void>} idle
 */
export async function reportWork(agent, idle) {
  onChange = () => sendMessage(agent, { tasks });
  onChange();
  // The connection must not count as work, but it keeps the process until SIGTERM.
  agent.unref();
  await idle;
  agent.ref();
  sendMessage(agent, { idle: true });
}
