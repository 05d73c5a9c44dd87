// Lets a sender and its workers discover that they mount the same storage, at any paths. The sender stores its tree's
// name and fingerprint in a Redis hash, and a worker subscribes to every tree whose fingerprint equals its own.
import { hash, randomUUID } from "node:crypto";
import { lstat, mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { hostname } from "node:os";
import { join } from "node:path";
import type { Redis } from "ioredis";
import { readChildren } from "../../storage/backends/local/local-storage.ts";
import type { StorageConfig } from "../../storage/config-types.ts";
import { REDIS_KEY_PREFIX } from "./protocol.ts";

const TREES_KEY = `${REDIS_KEY_PREFIX}:trees`;
/** An entry that its sender has not updated for this long has expired. */
const ENTRY_TTL_MS = 60_000;
/**
 * Two derived trees of the same originals would have one fingerprint, so a marker file identifies each while a sync
 * runs.
 */
const MARKER_FILE = ".proofsheet-run";
const MAX_ENTRIES_PER_DIRECTORY = 1000;
const MAX_SAMPLED_FILES = 4;
const MAX_SAMPLED_DIRECTORIES = 16;

/** Returns the tree name for `config`'s jobs: that of another sender on the same storage, if there is one. */
export async function resolveTreeName(client: Redis, config: StorageConfig): Promise<string> {
  if (!config.tree) await writeMarkerFile(config);
  const [existingName] = await new TreeFinder(client, config).findMatchingTrees();
  // A rerun gets the same name, and so finds the jobs of an interrupted run.
  const nameSource =
    config.derived === undefined
      ? await computeFingerprint(config)
      : [hostname(), config.root, config.derived];
  return existingName ?? hash("sha256", JSON.stringify(nameSource)).slice(0, 16);
}

export async function registerTree(client: Redis, config: StorageConfig, tree: string): Promise<void> {
  if (config.tree) return;
  await writeMarkerFile(config);
  await client.hset(TREES_KEY, tree, `${await computeFingerprint(config)} ${Date.now()}`);
}

export async function unregisterTree(client: Redis, config: StorageConfig, tree: string): Promise<void> {
  if (config.tree) return;
  if (config.derived !== undefined) await rm(join(config.derived, MARKER_FILE), { force: true });
  client.hdel(TREES_KEY, tree).catch(() => {});
}

/** Tracks which registered trees are on the storage of `config`. */
export class TreeFinder {
  /** Expiry is timed locally, from the entry's last change, since machines' clocks differ. */
  readonly #observedEntries = new Map<string, { entry: string; changedAt: number; isMatch: boolean }>();

  constructor(
    private readonly client: Redis,
    private readonly config: StorageConfig,
  ) {}

  async findMatchingTrees(): Promise<string[]> {
    const { tree: name, derived } = this.config;
    if (name) return [`${name}-${derived === undefined ? "serve" : "sync"}`];
    let fingerprint: Promise<string | undefined> | undefined;
    for (const [tree, entry] of Object.entries(await this.client.hgetall(TREES_KEY))) {
      const previous = this.#observedEntries.get(tree);
      if (entry === previous?.entry) continue;
      // The disk is read only when an entry that is not yet known to match has changed.
      if (!previous?.isMatch) fingerprint ??= computeFingerprint(this.config).catch(() => undefined);
      const isMatch = previous?.isMatch || entry.split(" ")[0] === (await fingerprint);
      this.#observedEntries.set(tree, { entry, changedAt: Date.now(), isMatch });
    }
    for (const [tree, { changedAt }] of this.#observedEntries) {
      if (Date.now() - changedAt < ENTRY_TTL_MS) continue;
      this.#observedEntries.delete(tree);
      await this.client.hdel(TREES_KEY, tree);
    }
    return [...this.#observedEntries].flatMap(([tree, { isMatch }]) => (isMatch ? tree : [])).sort();
  }
}

async function computeFingerprint({ type, root, derived }: StorageConfig): Promise<string> {
  const marker = derived === undefined ? null : await readFile(join(derived, MARKER_FILE), "utf8");
  // A bucket has the same name on every machine, at any endpoint.
  const identity = type === "remote" ? root : await sampleTree(root);
  return hash("sha256", JSON.stringify([marker, identity])).slice(0, 32);
}

async function writeMarkerFile({ derived }: StorageConfig): Promise<void> {
  if (derived === undefined) return;
  await mkdir(derived, { recursive: true });
  await writeFile(join(derived, MARKER_FILE), randomUUID(), { flag: "wx" }).catch((error) => {
    if (error.code !== "EEXIST") throw error;
  });
}

/**
 * Collects the entry names of the top directories, and the size and mtime of an old file in each: a file that is being
 * written would differ between two scans.
 */
async function sampleTree(root: string): Promise<unknown[]> {
  const directories = [root];
  const samples: unknown[] = [];
  for (const directory of directories) {
    const children = await readChildren(directory, MAX_ENTRIES_PER_DIRECTORY).catch(() => []);
    // The order of a partial listing depends on the mount.
    if (children.length === 0 || children.length >= MAX_ENTRIES_PER_DIRECTORY) {
      samples.push((await lstat(directory).catch(() => undefined))?.mtimeMs);
      continue;
    }
    const listPaths = (entryType: string) =>
      children
        .filter(({ type }) => type === entryType)
        .map(({ name }) => join(directory, name))
        .sort();
    const files = listPaths("file").slice(0, MAX_SAMPLED_FILES);
    const stats = await Promise.all(files.map((file) => lstat(file).catch(() => [])));
    const [oldest] = stats.flat().sort((a, b) => a.mtimeMs - b.mtimeMs);
    samples.push(children.map(({ name }) => name).sort(), oldest?.size, oldest?.mtimeMs);
    directories.push(...listPaths("folder").slice(0, MAX_SAMPLED_DIRECTORIES - directories.length));
  }
  return samples;
}
