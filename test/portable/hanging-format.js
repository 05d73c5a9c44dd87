// A custom format that never finishes. Like LibreOffice, its converter is a launcher that spawns the actual program.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const IDLE_SCRIPT = "setInterval(() => {}, 1000)";
// Without `detached`, Node on Windows kills the program when its launcher exits, which other launchers do not.
const LAUNCHER_SCRIPT = `const options = { stdio: "ignore", detached: process.platform === "win32" };
console.log(require("child_process").spawn(process.execPath, ["-e", "${IDLE_SCRIPT}"], options).pid); ${IDLE_SCRIPT}`;
const retainedBuffers = [];

export default {
  name: "stuck",
  version: 1,
  memory: 0,
  matches: ({ extension }) => extension === "stuck",
  async draw(source, _spec, { tempDir }) {
    const { report, bytes = 0 } = JSON.parse(await source.read(0, source.size));
    writeFileSync(join(tempDir, "leftovers"), "");
    const launcher = spawn(process.execPath, ["-e", LAUNCHER_SCRIPT], { cwd: tempDir });
    const [programPid] = await once(launcher.stdout, "data");
    writeFileSync(`${report}.new`, JSON.stringify([process.pid, launcher.pid, Number(programPid)]));
    renameSync(`${report}.new`, report);
    retainedBuffers.push(Buffer.alloc(bytes, 1));
    for (;;) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  },
};
