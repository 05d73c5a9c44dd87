import { setTimeout as sleep } from "node:timers/promises";
import { ProofsheetError } from "../common/errors.ts";
import type { Entry } from "../common/source.ts";
import { isEntryAllowed, openAuthorizedDirectory, type PathAuthorizer } from "./access.ts";
import { isSameFile } from "./change-token.ts";
import type { FileTree } from "./file-tree.ts";
import { findListingEntry, type ListingEntry } from "./listing.ts";
import { joinChildPath } from "./paths.ts";
import { hasKeyExtension } from "./policy/credentials.ts";
import type { PolicySnapshot } from "./policy/policy.ts";

export type DirectoryEvent =
  | { event: "ready" }
  | { event: "change"; changed: ListingEntry[]; removed: string[] }
  /** The listing must be fetched again. It is the last event. */
  | { event: "reset" }
  /** A heartbeat. It distinguishes an idle server from a hung one, and keeps proxies from closing the stream. */
  | { event: "quiet" };

const DEBOUNCE_MS = 150;
const POLICY_CHECK_INTERVAL_MS = 1000;
const HEARTBEAT_INTERVAL_MS = 5000;
const MAX_PENDING_CHANGES = 2000;

/**
 * Yields the changes in the directory `path` that this user may see, until `signal` aborts. The first step throws if it
 * is denied.
 */
export async function* watchDirectory(
  storage: FileTree,
  path: string,
  isPathAllowed: PathAuthorizer | undefined,
  signal: AbortSignal,
): AsyncGenerator<DirectoryEvent> {
  const policy = storage.policy.getSnapshot();
  const directory = await openAuthorizedDirectory(storage, path, isPathAllowed, policy);
  const policyVersion = getEntryPolicyVersion(directory, policy);
  const changedNames = new Set<string>();
  let hasMissedChanges = false;
  let wake = () => {};
  let isWatching = false;
  try {
    directory.watch((name) => {
      if (name === undefined || changedNames.size >= MAX_PENDING_CHANGES) hasMissedChanges = true;
      else changedNames.add(name);
      wake();
    });
    isWatching = true;
    yield { event: "ready" };

    let lastEventAt = Date.now();
    while (!signal.aborted) {
      if (changedNames.size === 0) {
        await new Promise<void>((resolve) => {
          const timer = setTimeout(resolve, POLICY_CHECK_INTERVAL_MS).unref();
          wake = () => resolve(clearTimeout(timer));
        });
      }
      if (changedNames.size > 0) await sleep(DEBOUNCE_MS);
      if (hasMissedChanges || !(await isWatchStillValid(storage, directory, policyVersion, isPathAllowed)))
        return yield { event: "reset" };
      const names = [...changedNames];
      changedNames.clear();
      const change = await createChangeEvent(storage, directory, names, isPathAllowed);
      // Once a .key file is deleted, it is unknown whether it was a Keynote file or a private key.
      if (change.removed.some(hasKeyExtension)) return yield { event: "reset" };
      const hasChanges = change.changed.length + change.removed.length > 0;
      if (!hasChanges && Date.now() - lastEventAt < HEARTBEAT_INTERVAL_MS) continue;
      lastEventAt = Date.now();
      yield hasChanges ? change : { event: "quiet" };
    }
  } catch (cause) {
    throw isWatching ? cause : new ProofsheetError("busy", "The directory cannot be watched now.", { cause });
  } finally {
    directory.close();
  }
}

/** Whether `directory` is still the same directory, under `policyVersion`, and allowed to this user. */
async function isWatchStillValid(
  storage: FileTree,
  directory: Entry,
  policyVersion: string,
  isPathAllowed?: PathAuthorizer,
) {
  try {
    const policy = storage.policy.getSnapshot();
    const current = await openAuthorizedDirectory(storage, directory.path, isPathAllowed, policy);
    current.close();
    if (!isSameFile(current.changeToken, directory.changeToken)) return false;
    return getEntryPolicyVersion(directory, policy) === policyVersion;
  } catch {
    return false;
  }
}

function getEntryPolicyVersion({ path, realPath }: Entry, policy: PolicySnapshot): string {
  return policy.getVersion(path) + policy.getVersion(realPath);
}

async function createChangeEvent(
  storage: FileTree,
  directory: Entry,
  names: string[],
  isPathAllowed?: PathAuthorizer,
) {
  const policy = storage.policy.getSnapshot();
  const changed: ListingEntry[] = [];
  const removed: string[] = [];
  for (const name of names) {
    const listingEntry = await findListingEntry(storage, directory.path, name, policy, isPathAllowed);
    if (listingEntry) {
      changed.push(listingEntry);
      continue;
    }
    const [path, realPath] = [joinChildPath(directory.path, name), joinChildPath(directory.realPath, name)];
    const statResult = await storage.stat(path, policy).catch((error) => error.code);
    // Even the name of a denied file is not revealed.
    if (statResult !== "not-found") continue;
    if (!isPathAllowed || (await isEntryAllowed({ path, realPath }, isPathAllowed))) removed.push(name);
  }
  return { event: "change", changed, removed } as const;
}
