// Describes the request that it gets, or replies as its X-Do header says. mirror.py does the same.
const { createHash } = require("node:crypto");
const http = require("node:http");
const { buffer } = require("node:stream/consumers");

/** @type {Record<string, import("node:http").RequestListener>} */
const actions = {
  describe: async (req, res) => {
    const body = createHash("sha256")
      .update(await buffer(req))
      .digest("hex");
    const { method, url, httpVersion, rawHeaders, rawTrailers } = req;
    res.end(JSON.stringify({ method, url, httpVersion, rawHeaders, rawTrailers, body }));
  },
  early: (_req, res) => res.writeHead(413).end("early"),
  "early-close": (_req, res) => res.writeHead(413, { connection: "close" }).end("early"),
  204: (_req, res) => res.writeHead(204).end(),
  304: (_req, res) => res.writeHead(304, { etag: '"a"' }).end(),
  headers: (_req, res) =>
    res.writeHead(299, "Odd", { "set-cookie": ["a=1", "b=2"], vary: ["a", "b"], "x-long": "h".repeat(20000) }).end(),
  sized: (_req, res) => res.writeHead(200, { "content-length": 5 }).end("hello"),
  stream: (_req, res) => {
    res.write("a");
    res.write("");
    res.addTrailers({ "x-sum": "1" });
    res.end("b");
  },
  hints: (_req, res) => {
    res.writeEarlyHints({ link: "</a.css>; rel=preload" });
    res.end("hinted");
  },
  break: (_req, res) => res.write("first", () => res.destroy()),
};

/** @type {import("node:http").RequestListener} */
const listener = (req, res) => (actions[String(req.headers["x-do"])] ?? actions.describe)(req, res);

class Reply extends http.ServerResponse {
  constructor(...args) {
    super(...args);
    this.setHeader("x-class", "own");
  }
}

/** A server with options and events of its own. */
const customServer = () =>
  http
    .createServer({ ServerResponse: Reply }, listener)
    .on("checkExpectation", (_req, res) => res.end("expected"))
    .on("checkContinue", (req, res) => {
      if (req.headers["x-do"] !== "early") res.writeContinue();
      listener(req, res);
    });

module.exports = { customServer, listener };
