import { once } from "node:events";
import { createRequire } from "node:module";
import net from "node:net";
import path from "node:path";
import { connectToAgent, receiveOrder, sendMessage } from "./agent.mjs";
import { load } from "./load.mjs";
import { FunctionServer } from "./server.mjs";

const LOOPBACK = "127.0.0.1";
const HANDLERS = ["fetch.mjs", "commonjs.cjs:handler", "index.js"];
// Most frameworks and clients load these, and none of them reads a variable as it loads.
const STANDARD_MODULES = [
  "assert",
  "async_hooks",
  "child_process",
  "crypto",
  "diagnostics_channel",
  "dns",
  "fs/promises",
  "http2",
  "https",
  "os",
  "perf_hooks",
  "querystring",
  "stream/promises",
  "string_decoder",
  "tls",
  "tty",
  "worker_threads",
  "zlib",
];
const REQUESTS = [
  "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{}",
  "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n",
];

/**
 * Rehearses a cold start with each form of handler, on ports of its own. Node.js loads and
 * compiles most of itself on first use, which would otherwise fall on the first caller.
 */
export async function warmUp() {
  STANDARD_MODULES.forEach(createRequire(import.meta.url));
  const server = new FunctionServer();
  const port = await server.listen(0, LOOPBACK);
  const dir = path.join(import.meta.dirname, "rehearsal");
  for (const handler of HANDLERS) {
    const order = await passOrder({ dir, handler, lingerSeconds: 0 });
    server.serve(await load(order, async () => {}));
    for (const request of REQUESTS) await call(port, request);
  }
  server.close();
}

/** @param {import("./agent.mjs").Order} order */
async function passOrder(order) {
  const sender = net.createServer((socket) => socket.resume().write(`${JSON.stringify(order)}\n`));
  await once(sender.listen(0, LOOPBACK), "listening");
  const agent = await connectToAgent(`${LOOPBACK}:${/** @type {net.AddressInfo} */ (sender.address()).port}`);
  const received = await receiveOrder(agent);
  sendMessage(agent, {});
  agent.end();
  sender.close();
  return received;
}

/**
 * @param {number} port
 * @param {string} request
 */
async function call(port, request) {
  const socket = net.connect(port, LOOPBACK);
  socket.write(request);
  await once(socket, "data");
  await once(socket.end(), "close");
}
