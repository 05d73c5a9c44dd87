// Blocks a sync at rename number `stallStep` of a.jpg's directories: it creates the file `flagPath`, and resumes when the
// test removes it.
import { existsSync, writeFileSync } from "node:fs";
import { noopFormat, parseHookParameters, patchFsCalls } from "./intercept.js";

const { flag: flagPath, at: stallStep } = parseHookParameters(import.meta.url);
let renameCount = 0;

patchFsCalls(["renameSync"], (_name, [path]) => {
  if (!path.includes("a.jpg") || ++renameCount !== Number(stallStep)) return;
  writeFileSync(flagPath, "");
  while (existsSync(flagPath)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
});

export default noopFormat;
