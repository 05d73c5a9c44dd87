// A stub user format whose files contain JSON instructions that make a job wait, fail, crash or read assets.
import { spawn } from "node:child_process";
import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const MAGIC = "STAND-IN ";
const retainedBuffers = [];

export default {
  name: "stand-in",
  version: 1,
  memory: 0,
  matches: ({ head }) => head.toString("latin1").startsWith(MAGIC),
  async draw(source, _target, context) {
    const instructions = JSON.parse(String(await source.read(MAGIC.length, source.size)));
    const logEvent = (event) => appendFileSync(instructions.log, `${event} ${source.path}\n`);
    if (instructions.reserveBytes) await context.reserveMemory(instructions.reserveBytes);
    logEvent("start");
    const startLines = readFileSync(instructions.log, "utf8")
      .split("\n")
      .filter((line) => line === `start ${source.path}`);
    if (instructions.createsTempFileAndProcess) {
      writeFileSync(join(context.tempDir, "leftovers"), "");
      spawn("sleep", ["600"]);
    }
    if (instructions.signal && startLines.length <= (instructions.times ?? Infinity))
      process.kill(process.pid, instructions.signal);
    if (instructions.killParent) process.kill(process.ppid, "SIGKILL");
    if (instructions.allocateBytes) retainedBuffers.push(Buffer.alloc(instructions.allocateBytes, 1));
    while (instructions.spin);
    while (instructions.until && !existsSync(instructions.until)) await sleep(10);
    if (instructions.ms) await sleep(instructions.ms);
    if (instructions.fail)
      throw Object.assign(new Error("It is damaged."), { code: "corrupt", detail: instructions.fail });
    if (instructions.bug) throw new TypeError(instructions.bug);
    const asset = instructions.asset && (await context.openAsset(instructions.asset));
    const color = asset
      ? JSON.parse(String(await asset.read(0, asset.size)))
      : (instructions.color ?? [128, 128, 128]);
    logEvent("end");
    return Buffer.from(
      `<svg xmlns="http://www.w3.org/2000/svg" width="60" height="40"><rect width="60" height="40" fill="rgb(${color})"/></svg>`,
    );
  },
};
