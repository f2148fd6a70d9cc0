/** @type {(...args: Parameters<import("node:http").RequestListener>) => unknown} */
export default (_req, res) => res.setHeader("content-type", "text/plain").end("warm");
