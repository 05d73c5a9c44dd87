// Sends SIGKILL at mutation number `killStep` of the derived tree: to the sync process, or only to its children.
import { ChildProcess } from "node:child_process";
import { appendFileSync, statSync } from "node:fs";
import { noopFormat, parseHookParameters, patchFsCalls } from "./intercept.js";

const {
  derived,
  counter: counterPath,
  at: killStep,
  only: killTarget,
} = parseHookParameters(import.meta.url);

const children = [];
const { spawn } = ChildProcess.prototype;
ChildProcess.prototype.spawn = function (...args) {
  children.push(this);
  return spawn.apply(this, args);
};

patchFsCalls(["mkdirSync", "renameSync", "rmSync", "rmdirSync", "writeFile", "link"], (_name, [path]) => {
  if (!String(path).startsWith(derived)) return;
  appendFileSync(counterPath, ".");
  if (statSync(counterPath).size !== Number(killStep)) return;
  if (killTarget !== "worker") process.kill(process.pid, "SIGKILL");
  // Only the pool's children have an IPC channel.
  for (const child of children) if (child.connected) child.kill("SIGKILL");
});

export default noopFormat;
