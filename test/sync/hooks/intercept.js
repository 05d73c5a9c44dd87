// Every process of a sync loads the modules in the `formats` setting, which lets a test intercept proofsheet's file
// system calls.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";

/** Calls `beforeCall(name, args)` before each `fs` function in `names`. It may modify `args`. */
export function patchFsCalls(names, beforeCall) {
  for (const name of names) {
    const fsModule = name.endsWith("Sync") ? fs : fs.promises;
    const original = fsModule[name];
    fsModule[name] = (...args) => {
      beforeCall(name, args);
      return original(...args);
    };
  }
  syncBuiltinESMExports();
}

export const noopFormat = { name: "hook", version: 1, matches: () => false, draw() {} };

export const parseHookParameters = (url) => Object.fromEntries(new URL(url).searchParams);
