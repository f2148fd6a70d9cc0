import { once } from "node:events";
import { buffer } from "node:stream/consumers";

/** @type {Record<string, (...args: Parameters<import("node:http").RequestListener>) => unknown>} */
const routes = {
  "/hello": (_req, res) => res.end("hello"),
  "/echo": async (req, res) => res.end(await buffer(req)),
  "/header": (req, res) => res.end(req.headers["x-probe"]),
  "/cookies": (_req, res) => res.setHeader("set-cookie", ["a=1", "b=2"]).end(),
  "/no-content": (_req, res) => res.writeHead(204).end("ignored"),
  "/not-modified": (_req, res) => res.writeHead(304).end("ignored"),
  "/inject": (_req, res) => res.setHeader("x-probe", "a\r\nx-injected: b").end(),
  "/throw": (_req, res) => {
    res.setHeader("content-length", 1);
    throw new Error("private detail");
  },
  "/reject": () => Promise.reject(new Error("private detail")),
  "/break": (_req, res) => {
    res.write("first\n");
    throw new Error("private detail");
  },
  "/stream": async (_req, res) => {
    res.write("first\n");
    await once(res, "close");
    console.log("stream closed");
  },
};

/** @type {(...args: Parameters<import("node:http").RequestListener>) => unknown} */
export default (req, res) => routes[String(req.url)](req, res);
