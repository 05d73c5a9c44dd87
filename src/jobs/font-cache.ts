import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { resolvePackageFile } from "../common/package.ts";
import { buildChildEnvironment } from "../platform/environment.ts";
import { getFontsChangeTime, getPrivateFontCachePath } from "../platform/fonts.ts";
import { tryOrUndefined } from "../platform/system.ts";

let repairedChangeTime: number | undefined;

/**
 * Scanning the fonts takes about a second, and a sandboxed child can cache the result only in its `tempDir`. If it did,
 * this updates the shared cache for later children, in a process that reads no input.
 */
export function repairFontCache(tempDir: string): void {
  if (!existsSync(getPrivateFontCachePath(tempDir)) || repairedChangeTime === getFontsChangeTime()) return;
  repairedChangeTime = getFontsChangeTime();
  const options = { stdio: "ignore", env: buildChildEnvironment("/") } as const;
  tryOrUndefined(() =>
    spawn(process.execPath, [resolvePackageFile("dist/scan-fonts.js")], options).on("error", () => {}),
  );
}
