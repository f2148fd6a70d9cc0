// Each Node.js process below a start command preloads this, and tells the loader where its servers listen.
const net = require("node:net");
const { useStartupCache } = require("./cache.cjs");
const { adopt, awaitIdleProcess, readsPort, watchListeners } = require("./listen.cjs");

/** @type {{port: number, cacheDir?: string, saveCache?: boolean}} */
const { port, cacheDir, saveCache } = JSON.parse(String(process.env.STOKE_LOADER));
const finishCache = cacheDir ? useStartupCache(cacheDir) : undefined;

watchListeners((servers) => {
  finishCache?.(Boolean(saveCache));
  const loader = net.connect(port, "127.0.0.1").unref();
  // A server must not outlive a loader that was killed.
  loader.on("error", () => {}).on("close", () => process.exit(1));
  // A package's program may read $PORT only as its default.
  const main = require.main?.filename ?? process.argv[1] ?? "";
  const expectsPort = /\.[cm]?js$/.test(main) && !main.includes("node_modules") && readsPort(main);
  const report = { pid: process.pid, expectsPort, servers: servers.map(({ server, ...listening }) => listening) };
  const drains = servers.flatMap(({ server }) => (server ? [adopt(server)] : []));
  loader.on("data", async (words) => {
    for (const drain of drains.splice(0)) drain();
    if (!words.includes("finish")) return;
    await awaitIdleProcess();
    // The connection keeps the process until SIGTERM.
    loader.ref().write("idle\n");
  });
  loader.write(`${JSON.stringify(report)}\n`);
});
