import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { createResourceError } from "../../common/errors.ts";
import { getResourceCode, parseResourceCode } from "../../common/resource-errors.ts";
import type { SandboxPaths } from "./landlock.ts";

const probeResults = new Map<string, boolean>();

/** Returns the arguments that precede a command, which then has no network and sees only `paths`. The first writable path is its temporary directory. */
export function buildBubblewrapArguments({ readable, writable, output }: SandboxPaths): string[] {
  const isOnDisk = (path: string) => !/^\/(proc|dev)\//.test(path);
  return [
    ...["--unshare-all", "--die-with-parent", "--cap-drop", "ALL"],
    ...["--proc", "/proc", "--dev", "/dev"],
    // LibreOffice does not start unless /tmp or /var/tmp is writable.
    ...writable.slice(0, 1).flatMap((tempDir) => ["--bind", tempDir, "/var/tmp"]),
    // bubblewrap fails for a path that this user cannot reach, even with --ro-bind-try.
    ...readable
      .filter((path) => isOnDisk(path) && existsSync(path))
      .flatMap((path) => ["--ro-bind-try", path, path]),
    ...[...writable.filter(isOnDisk), output ?? []].flat().flatMap((path) => ["--bind", path, path]),
    ...["/", "/dev"].flatMap((path) => ["--remount-ro", path]),
    "--",
  ];
}

/** Containers often have bubblewrap but forbid the namespaces that it needs, so it is probed once. */
export function isBubblewrapUsable(bubblewrap: string): boolean {
  if (!probeResults.has(bubblewrap)) {
    const readable = ["/usr", "/bin", "/lib", "/lib64", "/nix/store"];
    const args = [...buildBubblewrapArguments({ readable, writable: [] }), "/bin/sh", "-c", ":"];
    const { status, error, stderr } = spawnSync(bubblewrap, args, {
      stdio: ["ignore", "ignore", "pipe"],
      encoding: "utf8",
    });
    // A transient failure is not cached, or children would stay unconfined after it has passed.
    const resource = getResourceCode(error) ?? (status ? parseResourceCode(stderr) : undefined);
    // Linux reports ENOSPC if max_user_namespaces is 0, which is permanent.
    if (resource && resource !== "ENOSPC")
      throw createResourceError(resource, { cause: error, detail: stderr ?? undefined });
    if (error) return false;
    // A probe that was killed is inconclusive, and must not disable the sandbox.
    if (status === null || status > 128) return true;
    probeResults.set(bubblewrap, status === 0);
  }
  return probeResults.get(bubblewrap) === true;
}
