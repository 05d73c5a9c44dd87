import { spawn } from "node:child_process";
import { readdirSync, readFileSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, isAbsolute, join } from "node:path";
import which from "which";

/**
 * For use in platform/ only. Other modules test for a capability, never for the OS. PROOFSHEET_PORTABLE makes Linux use
 * the macOS code paths, so that they can be tested there.
 */
export const isLinux = process.platform === "linux" && !process.env.PROOFSHEET_PORTABLE;
export const isWindows = process.platform === "win32";
export const isMac = process.platform === "darwin";

/** By default, @parcel/watcher first tries to start Watchman. */
export const watcherBackend = isLinux ? "inotify" : isWindows ? "windows" : undefined;

/** LibreOfficeKit is known to work only on Linux. */
export const hasOfficeKit = isLinux;

/** A container's user may have no home directory, and then Node throws. */
export function getHomeDirectory(): string {
  return tryOrUndefined(homedir) || "/";
}

export function isOwnUser(uid: number): boolean {
  return uid === process.geteuid?.();
}

export function isRunningAsRoot(): boolean {
  return process.getuid?.() === 0;
}

export function findExecutable(candidates: string[], installDirectories?: string[]): string | undefined {
  return findExecutables(candidates, installDirectories).next().value;
}

/**
 * Yields the real path of each installed program in `candidates`, each a name on the PATH or a path. On Windows,
 * `installDirectories` lists its installer's directories, which the PATH often lacks.
 */
export function* findExecutables(
  candidates: string[],
  installDirectories: string[] = [],
): Generator<string, undefined> {
  const pathDirectories = (process.env.PATH ?? "").replace(/(?<=^|;)"|"(?=;|$)/g, "").split(delimiter);
  const windowsDirectories = isWindows ? listWindowsProgramDirectories(installDirectories) : [];
  // A relative or empty PATH entry would find programs in the working directory, which may contain untrusted files.
  const directories = [...pathDirectories, ...windowsDirectories].filter(isAbsolute);
  const paths = candidates.flatMap((name) =>
    isPath(name) ? name : directories.map((directory) => join(directory, name)),
  );
  for (const path of paths) {
    // A batch file needs a shell, which would interpret its arguments as commands.
    const executable = which.sync(path, { pathExt: ".COM;.EXE", nothrow: true });
    // Snap selects the program by the name of its link, so that link must not be followed.
    if (executable) yield executable.startsWith("/snap/") ? executable : realpathSync(executable);
  }
}

/** Returns the path of the Windows system program `name`, or an empty array on other systems. */
export function getWindowsSystemProgramPaths(name: string): string[] {
  return isWindows ? [join(getWindowsRoot(), "System32", name)] : [];
}

/** Whether `program` is a path, and not a name to search for on the PATH. */
export function isPath(program: string): boolean {
  return program.includes("/") || (isWindows && program.includes("\\"));
}

/** An installer writes system-wide or per user, and winget links programs that have no installer. */
function listWindowsProgramDirectories(installDirectories: string[]): string[] {
  const { ProgramFiles, LOCALAPPDATA, "ProgramFiles(x86)": x86 } = process.env;
  const directories = [...installDirectories, "WinGet/Links", "Microsoft/WinGet/Links"];
  return directories.flatMap((directory) =>
    [ProgramFiles, x86, LOCALAPPDATA].flatMap((base) => (base ? join(base, directory) : [])),
  );
}

/**
 * Opens the URL or file `target` in the user's browser. `onMissing` receives the opener's name if it cannot be started.
 */
export function openInBrowser(target: string, onMissing: (opener: string) => void): void {
  // For a name without a path, Windows would search the working directory first.
  const opener = isWindows ? join(getWindowsRoot(), "explorer.exe") : isMac ? "open" : "xdg-open";
  spawn(opener, [target], { stdio: "ignore", detached: true })
    .on("error", () => onMissing(opener))
    .unref();
}

/** Returns "" for a file that this system lacks, or for a /proc file of a process that has exited. */
export function readTextOrEmpty(path: string): string {
  return tryOrUndefined(() => readFileSync(path, "latin1")) ?? "";
}

/** Returns no names if `directory` is missing or unreadable. */
export function listNamesOrEmpty(directory: string): string[] {
  return tryOrUndefined(() => readdirSync(directory)) ?? [];
}

export function getWindowsRoot(): string {
  return process.env.SystemRoot ?? "C:\\Windows";
}

/** Returns `undefined` if `call` throws, as for a file that this system lacks or a process that has just exited. */
export function tryOrUndefined<T>(call: () => T): T | undefined {
  try {
    return call();
  } catch {
    return undefined;
  }
}
