// Simulates HFS+ in the derived directory: names are case-insensitive and stored in NFD.
import fs from "node:fs";
import { noopFormat, parseHookParameters, patchFsCalls } from "./intercept.js";

const { derived } = parseHookParameters(import.meta.url);
const { readdirSync } = fs;
const normalizeName = (name) => name.normalize("NFD").toLowerCase();

function resolveStoredPath(path) {
  let resolvedPath = derived;
  for (const name of path.slice(derived.length).split("/").filter(Boolean)) {
    let names = [];
    try {
      names = readdirSync(resolvedPath);
    } catch {
      // The intercepted call reports the error.
    }
    resolvedPath += `/${names.find((other) => normalizeName(other) === normalizeName(name)) ?? name.normalize("NFD")}`;
  }
  return resolvedPath;
}

const syncCallNames = ["mkdir", "rename", "rm", "rmdir", "lstat", "exists", "open", "readdir"].map(
  (name) => `${name}Sync`,
);
patchFsCalls([...syncCallNames, "writeFile", "link", "open", "rm"], (name, args) => {
  const [, requestedPath] = args;
  for (const [index, path] of args.entries()) {
    if (typeof path === "string" && path.startsWith(derived)) args[index] = resolveStoredPath(path);
  }
  // A rename to a case or normalization variant of the same name stores that variant.
  if (name === "renameSync" && args[0] === args[1]) {
    args[1] = args[0].replace(/[^/]+$/, () => requestedPath.split("/").at(-1).normalize("NFD"));
  }
});

export default noopFormat;
