import net from "node:net";

/**
 * Passes a connection on to a server in another process.
 * @param {net.Socket} caller
 * @param {net.AddressInfo | string} address
 */
export function relay(caller, address) {
  const target = typeof address === "string" ? { path: address } : { host: address.address, port: address.port };
  const app = net.connect({ ...target, noDelay: true, allowHalfOpen: true });
  ignoreWriteErrors(app);
  caller.on("error", () => app.destroy()).on("close", () => app.destroy());
  app.on("error", (/** @type {NodeJS.ErrnoException} */ error) => {
    if (error.syscall === "connect") console.error(`The app's server did not take a call: ${error.message}`);
    // Destroying the caller's socket would drop the part of the reply that has yet to be sent.
    caller.unpipe(app).resume().end();
  });
  caller.pipe(app).pipe(caller);
}

/**
 * An app may refuse an upload and close its connection. The failure of the next write would then destroy the socket
 * before the refusal had been read from it. Reading still reports the end of the connection.
 * @param {net.Socket} socket
 */
function ignoreWriteErrors(socket) {
  const { _write: write, _writev: writev } = socket;
  socket._write = (chunk, encoding, done) => write.call(socket, chunk, encoding, () => done());
  socket._writev = (chunks, done) => writev?.call(socket, chunks, () => done());
}
