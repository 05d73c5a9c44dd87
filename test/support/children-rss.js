import { readFileSync } from "node:fs";

/**
 * Returns the total RSS of this process's children, in bytes. Does not import the test runner, so a preload script can
 * use it.
 */
export function sumChildrenRss() {
  const children = readFileSync(`/proc/self/task/${process.pid}/children`, "latin1").match(/\d+/g) ?? [];
  return children.reduce(
    (sum, pid) => sum + Number(readFileSync(`/proc/${pid}/statm`, "latin1").split(" ")[1]) * 4096,
    0,
  );
}
