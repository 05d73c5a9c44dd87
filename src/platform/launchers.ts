// Locates macOS application bundles, and resolves the wrapper scripts of snap packages.
import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { getHomeDirectory, tryOrUndefined } from "./system.ts";

const MAX_SCRIPT_BYTES = 16_384;

/** Returns the paths of a macOS application's program, for a system-wide and a per-user installation. */
export function getMacApplicationPaths(application: string, program = application): string[] {
  const roots = ["/", getHomeDirectory()];
  return roots.map((root) => join(root, `Applications/${application}.app/Contents/MacOS`, program));
}

/**
 * Returns `program` if it is a snap, or the snap that it starts if it is a wrapper such as Ubuntu's `chromium-browser`.
 */
export function findSnapTarget(program: string): string | undefined {
  if (program.startsWith("/snap/")) return program;
  const script = tryOrUndefined(() =>
    statSync(program).size < MAX_SCRIPT_BYTES ? readFileSync(program, "utf8") : "",
  );
  return /^[^#\n]*?(\/snap\/bin\/[\w.-]+)/m.exec(script ?? "")?.[1];
}

/** Whether `program` is a wrapper for a snap that is not installed. */
export function isSnapStub(program: string): boolean {
  const snap = findSnapTarget(program);
  return snap !== undefined && !existsSync(snap);
}
