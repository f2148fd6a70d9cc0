// Passes on the reply of the server at X-Upstream in the way that the path names.
import { createHash } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import zlib from "node:zlib";

const compressors = {
  gzip: zlib.gzipSync,
  br: (body) => zlib.brotliCompressSync(body, { params: { [zlib.constants.BROTLI_PARAM_QUALITY]: 4 } }),
  deflate: zlib.deflateSync,
  raw: zlib.deflateRawSync,
};

/** Gives each piece in a later turn of the event loop, so that the loader cannot see the whole body at once. */
function slowly(...pieces) {
  return new ReadableStream({
    async pull(controller) {
      await nextTurn();
      if (pieces.length > 0) controller.enqueue(Buffer.from(pieces.shift()));
      else controller.close();
    },
  });
}

/** @type {Record<string, (upstream: Response) => Response | Promise<Response>>} */
const ways = {
  "/same": (upstream) => upstream,
  "/clone": (upstream) => upstream.clone(),
  "/stream": (upstream) => new Response(upstream.body, upstream),
  "/headers": (upstream) => new Response(upstream.body, { headers: new Headers(upstream.headers) }),
  "/unlabelled": (upstream) => {
    const response = new Response(upstream.body, upstream);
    response.headers.delete("content-encoding");
    return response;
  },
  "/buffer": async (upstream) => new Response(await upstream.arrayBuffer(), upstream),
  "/transform": (upstream) => new Response(upstream.body.pipeThrough(new TransformStream()), upstream),
};

/** Compresses the request's body, and sends the hash of the result along. */
async function compress(request, query) {
  const coding = query.get("coding");
  const body = compressors[coding](await request.arrayBuffer());
  const headers = {
    "content-encoding": coding === "raw" ? "deflate" : coding,
    "content-length": body.length,
    "x-hash": createHash("sha256").update(body).digest("hex"),
  };
  const pieces = [body.subarray(0, 1), body.subarray(1, 9), body.subarray(9)];
  return new Response(query.has("slowly") ? slowly(...pieces) : body, { headers });
}

function pass(path, url, method) {
  return fetch(url, { method }).then(ways[path]);
}

export const plain = (req, _res) => pass(req.url, req.headers["x-upstream"], req.method);

export default {
  /** @param {Request} request */
  fetch(request) {
    const { pathname, searchParams: query } = new URL(request.url);
    if (pathname === "/compress") return compress(request, query);
    if (pathname !== "/length") return pass(pathname, request.headers.get("x-upstream"), request.method);
    const body = query.has("slowly") ? slowly("", "", "ab", "c", "") : query.get("body");
    return new Response(body, { headers: { "content-length": query.get("is") } });
  },
};
