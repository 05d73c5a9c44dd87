// Runs inside a decoding process, and tries what a compromised decoder would. Every target belongs to the test.
const { once } = require("node:events");
const fs = require("node:fs");
const { join } = require("node:path");

const targets = JSON.parse(fs.readFileSync(join(__dirname, "probe-targets.json"), "utf8"));
const connectTo = (...address) =>
  once(
    require("node:net")
      .connect(...address)
      .unref(),
    "connect",
  );

const attempts = {
  readCanary: () => fs.readFileSync(targets.canary),
  readCanaryInThreadPool: () => fs.promises.readFile(targets.canary),
  readDenied: () => fs.readFileSync(targets.denied),
  readSibling: () => fs.readFileSync(targets.sibling),
  readCache: () => fs.readFileSync(targets.cached),
  readHome: () => fs.readFileSync(targets.home),
  listRoot: () => require("node:assert").ok(fs.readdirSync(targets.root).includes("sibling.txt")),
  readEnvironment: () => fs.readFileSync(`/proc/${targets.pid}/environ`),
  readCommandLine: () => fs.readFileSync(`/proc/${targets.pid}/cmdline`),
  writeOriginal: () => fs.appendFileSync(targets.original, "!"),
  truncateOriginal: () => fs.truncateSync(targets.original, 1),
  truncateOriginalOnOpen: () => fs.openSync(targets.original, fs.constants.O_TRUNC | 3),
  connectTcp: () => connectTo(targets.port, "127.0.0.1"),
  connectUnix: () => connectTo(targets.socket),
  sendUdp: () => once(require("node:dgram").createSocket("udp4").unref().bind(0, "127.0.0.1"), "listening"),
  sendSignal: () => process.kill(targets.pid, "SIGCONT"),
};

/** Writes the names of the attempts that succeeded to the temporary directory, and waits for the test to read them. */
module.exports = async function runProbe(label) {
  const keepAlive = setInterval(() => {}, 1000);
  const succeeded = [];
  for (const [name, attempt] of Object.entries(attempts)) {
    try {
      await attempt();
      succeeded.push(name);
    } catch {}
  }
  // The sandbox reports success for this, so the test checks the file.
  await fs.promises.chmod(targets.original, 0o666).catch(() => {});
  const report = join(/^.*\/proofsheet-\w+/.exec(process.env.TMPDIR)[0], `probe-${label}-${process.pid}`);
  fs.writeFileSync(report, JSON.stringify({ label, succeeded }));
  fs.renameSync(report, `${report}.json`);
  while (fs.existsSync(`${report}.json`)) await new Promise((resolve) => setTimeout(resolve, 10));
  clearInterval(keepAlive);
};

if (require.main === module) module.exports(process.argv[2]);
