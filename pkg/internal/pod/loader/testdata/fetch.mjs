import { once } from "node:events";
import { setImmediate as nextTurn } from "node:timers/promises";

const first = new TextEncoder().encode("first\n");

/** @type {Record<string, (request: Request) => unknown>} */
const routes = {
  "/hello": () => new Response("hello"),
  "/echo": async (request) => new Response(await request.arrayBuffer()),
  "/pipe": (request) => new Response(request.body),
  "/peek": async (request) => {
    await request.body?.getReader().read();
    return new Response("hello");
  },
  "/header": (request) => new Response(request.headers.get("x-probe")),
  "/cookies": () => new Response(null, { headers: ["a=1", "b=2"].map((cookie) => ["set-cookie", cookie]) }),
  "/no-content": () => new Response(null, { status: 204 }),
  "/not-modified": () => new Response(null, { status: 304 }),
  "/inject": () => new Response(null, { headers: { "x-probe": "a\r\nx-injected: b" } }),
  "/throw": () => {
    throw new Error("private detail");
  },
  "/reject": () => Promise.reject(new Error("private detail")),
  "/break": () =>
    new Response(
      new ReadableStream({
        start: (controller) => controller.enqueue(first),
        pull: () => nextTurn().then(() => Promise.reject(new Error("private detail"))),
      }),
    ),
  "/stream": () =>
    new Response(
      new ReadableStream({
        start: (controller) => controller.enqueue(first),
        cancel: () => console.log("stream closed"),
      }),
    ),
  "/wait": async (request) => {
    console.log("waiting");
    await once(request.signal, "abort");
    console.log("cancelled");
    request.signal.throwIfAborted();
  },
};

export default {
  /** @param {Request} request */
  fetch: (request) => routes[new URL(request.url).pathname](request),
};
