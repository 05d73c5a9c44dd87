import { readFileSync } from "node:fs";
import { join } from "node:path";
import { repoRoot } from "../support/files.js";

/** Returns the code blocks of docs/recipes.md, keyed by the file name in each block's first comment. */
export function readRecipes() {
  const markdown = readFileSync(join(repoRoot, "docs/recipes.md"), "utf8");
  const blocks = markdown.matchAll(/^```\w+\n((?:\/\/|#) (\S+)\n.*?)^```/gms);
  return Object.fromEntries([...blocks].map(([, code, name]) => [name, code]));
}
