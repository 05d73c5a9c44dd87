import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { getPathInRoot } from "../library/thumbnailer.ts";
import { createUpload, type Upload } from "../service/upload/upload.ts";
import { parseLocation } from "../storage/location.ts";
import { createFlagError, UsageError } from "./flags.ts";

export interface InputFlags {
  root?: string;
  name?: string;
}

/** Resolves the arguments of `thumb` and `info`: `-` is standard input, and any other is a path. */
export function resolveInputs(paths: string[], { root, name }: InputFlags): (string | Upload)[] {
  const stdinCount = paths.filter((path) => path === "-").length;
  if (stdinCount > 1) throw new UsageError("Standard input can be read only once.");
  if (stdinCount === 0 && name !== undefined)
    throw createFlagError("--name", "no value", name, "It applies only to the input -, standard input.");
  if (stdinCount === 1 && process.stdin.isTTY)
    throw new UsageError("- reads a file from standard input, which is a terminal.");
  return paths.map((argument) => {
    if (argument === "-") return createUpload(process.stdin, { name });
    const path = parseLocation(
      argument,
      "the input",
      "Download it first, or pipe it to the input -, as in: curl -sL URL | proofsheet info -",
    );
    // A path that exists relative to the working directory takes precedence. Any other relative path is resolved
    // against `root`.
    const isInRoot = root !== undefined && existsSync(path) && getPathInRoot(root, path) !== undefined;
    return isInRoot ? resolve(path) : path;
  });
}
