// Blocks a child process forever when its decoder first reads its input, and creates "blocked" in its temporary directory.
const fs = require("node:fs");

const { readSync } = fs;
fs.readSync = (fd, ...args) => {
  if (!fs.readlinkSync(`/proc/self/fd/${fd}`).includes("/blocking-")) return readSync(fd, ...args);
  fs.writeFileSync(`${process.env.TMPDIR}/blocked`, "");
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
};
require("node:module").syncBuiltinESMExports();
