import { LoadError } from "./failure.mjs";

/** @typedef {import("./listen.cjs").Listening} Listening */

/** How long a load waits for a server that the app's text suggests, when it has something else to serve. */
export const PATIENCE_MS = 5000;

/** The same for a server on a port of the app's choice, after one on any port, which is mostly for its own use. */
const BRIEF_PATIENCE_MS = 300;

/** Decides which of an app's servers gets the function's calls: its only one, or the one on $PORT. */
export class ServerChoice {
  /** @type {Listening[]} */
  heard = [];

  /** Set this if the app seems to read $PORT. A server for metrics may well listen before the real one. */
  expectsPort = false;
  #expectsFixedPort = true;

  /** @type {Listening | undefined} */
  #chosen;
  /** @type {Promise<Listening> | undefined} */
  #choice;
  /** @type {((servers: Listening[]) => void) | undefined} */
  #decide;

  /** @param {Listening[]} servers */
  hear(servers) {
    this.heard.push(...servers);
    if (this.#chosen) this.#judgeLatecomers(this.#chosen, servers);
    else this.#decide?.(this.heard);
  }

  /** @returns {Promise<Listening>} */
  choose() {
    this.#choice ??= new Promise((resolve, reject) => {
      this.#decide = (servers) => {
        const onPort = servers.find((server) => server.isOnPort);
        if (servers.length === 0) return;
        if (this.expectsPort && !onPort) return void setTimeout(() => this.#stopExpectingPort(), PATIENCE_MS);
        if (this.#expectsFixedPort && servers.every((server) => server.port === 0)) {
          return void setTimeout(() => this.#stopExpectingFixedPort(), BRIEF_PATIENCE_MS);
        }
        const first = onPort ?? servers.find((server) => server.port !== 0) ?? servers[0];
        const rival = servers.find((server) => isRival(server, first));
        if (rival && !onPort) return reject(new LoadError(listensTwice(first, rival)));
        this.#chosen = first;
        this.#judgeLatecomers(first, servers);
        resolve(first);
      };
      this.#decide(this.heard);
    });
    return this.#choice;
  }

  #stopExpectingFixedPort() {
    this.#expectsFixedPort = false;
    if (!this.#chosen) this.#decide?.(this.heard);
  }

  #stopExpectingPort() {
    if (this.#chosen || !this.expectsPort) return;
    console.error(
      "The start was delayed to see whether the app would also listen on $PORT; set PORT to the app's port",
    );
    this.expectsPort = false;
    this.#decide?.(this.heard);
  }

  /**
   * @param {Listening} chosen
   * @param {Listening[]} servers
   */
  #judgeLatecomers(chosen, servers) {
    for (const rival of servers.filter((server) => isRival(server, chosen))) {
      if (chosen.isOnPort) {
        console.error(
          `The app also listens on port ${rival.port}, but calls go only to $PORT, which is ${chosen.port}`,
        );
        continue;
      }
      // Calls may be going to the wrong server, and to serve on would hide that.
      console.error(listensTwice(chosen, rival));
      process.exit(1);
    }
  }
}

/**
 * Frameworks listen on each address of "localhost" with a server of its own, and on any port for their own use.
 * @param {Listening} server
 * @param {Listening} chosen
 */
function isRival(server, chosen) {
  const actualPort = typeof chosen.address === "string" ? 0 : chosen.address.port;
  return ![0, chosen.port, actualPort].includes(server.port);
}

/**
 * @param {Listening} first
 * @param {Listening} second
 */
function listensTwice(first, second) {
  return (
    `the app listens twice, on ports ${first.port} and ${second.port}; ` +
    "have the server that takes its calls listen first and on process.env.PORT, or set PORT to that server's port"
  );
}
