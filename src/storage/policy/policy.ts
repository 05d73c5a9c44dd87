import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, posix } from "node:path";
import { type DenialReason, getErrorMessage, ProofsheetError } from "../../common/errors.ts";
import type { PolicyConfig } from "../config-types.ts";
import { resolveRealPathIfPossible } from "../paths.ts";
import { createDeniedError } from "../storage-errors.ts";
import { isCredential } from "./credentials.ts";
import { isJunk } from "./junk.ts";
import { compileDenyList, type DenyList, POLICY_FILE, readPolicyFile } from "./policy-file.ts";

/** A sync uses one `PolicySnapshot` for an entire tree, so its cache must be bounded. */
const MAX_CACHED_SCOPES = 10_000;
/** Where macOS, Windows and Ubuntu store the data that other systems store in dotfiles. */
const APPLICATION_DATA = /^(?:library|appdata|snap)$/i;
const STANDARD_HOME_PATH = /^\/(?:root|(?:var\/)?home\/[^/]+|Users\/[^/]+)$/;
/** A backup or a mounted disk has home directories at any path. Any one of these entries identifies one. */
const HOME_DIRECTORY_MARKERS = [
  ".bashrc",
  ".profile",
  ".zshrc",
  ".CFUserTextEncoding",
  "NTUSER.DAT",
  "AppData/Local",
  "AppData/Roaming",
  "Library/Application Support",
  "Library/Keychains",
];

/** The policy that applies to the entries of one directory. */
interface Scope {
  /** Set if the directory itself is denied. */
  denial?: DenialReason;
  /** From the settings, then from each policy file down to the directory's own. */
  denyLists: DenyList[];
}

/** The calls that the policy needs from a remote tree. */
interface RemoteTree {
  fetchDenyList(directory: string): Promise<DenyList | undefined>;
  /** Whether `path` exists under `directory`. */
  has(directory: string, path: string): Promise<boolean>;
}

/** What is denied: by default, by the settings, and by each directory's proofsheet.json. */
export class Policy {
  readonly #rootScope: Scope;
  #nextSnapshot?: Promise<PolicySnapshot>;

  /** `config.root` must be absolute and real. */
  constructor(
    private readonly config: PolicyConfig,
    private readonly remote?: RemoteTree,
  ) {
    try {
      // The root's own name is checked, so that serving ~/.aws exposes no credential.
      const denial = isCredential(basename(config.root)) ? "credential" : undefined;
      this.#rootScope = { denial, denyLists: [compileDenyList(config.root, ".", config.policy.deny)] };
    } catch (error) {
      const detail = error instanceof ProofsheetError ? ` (${error.detail})` : "";
      throw new ProofsheetError("bad-request", `Invalid value for deny: ${getErrorMessage(error)}${detail}.`);
    }
  }

  /** Like `getSnapshot`, but reads once at the end of this event loop turn, for all callers during it. */
  getBatchedSnapshot(): Promise<PolicySnapshot> {
    this.#nextSnapshot ??= new Promise(setImmediate).then(() => {
      this.#nextSnapshot = undefined;
      return this.getSnapshot();
    });
    return this.#nextSnapshot;
  }

  /** Throws if the root's policy file is invalid, so that the policy fails closed. */
  getSnapshot(): PolicySnapshot {
    return new PolicySnapshot(this.config, this.#rootScope, this.remote);
  }
}

/**
 * A snapshot of the policy: each directory's policy file is read once, on first use. Paths are normalized and relative.
 * A query for a path under an unusable policy file throws `unusable-policy`. In a remote tree, a query for a directory
 * that has not been loaded also throws. The storage loads the paths that it checks.
 */
export class PolicySnapshot {
  readonly #scopes = new Map<string, Scope>();
  readonly #remoteHomes = new Set<string>();

  constructor(
    private readonly config: PolicyConfig,
    private readonly rootScope: Scope,
    private readonly remote?: RemoteTree,
  ) {
    if (!remote) this.#getScope(".");
  }

  /** Fetches the policy for the entries of a remote `directory`. Does nothing for a local one. */
  async load(directory: string): Promise<void> {
    if (!this.remote || this.#scopes.has(directory)) return;
    if (directory !== ".") await this.loadForPath(directory);
    const fileDenyList = this.#shouldReadPolicyFile(directory)
      ? await this.remote.fetchDenyList(directory)
      : undefined;
    if (!this.#scopes.has(directory)) this.#createScope(directory, fileDenyList);
  }

  /** Fetches the policy that applies to `path`. */
  async loadForPath(path: string): Promise<void> {
    const { remote, config } = this;
    const directory = posix.dirname(path);
    await this.load(directory);
    if (!remote || config.policy.hidden || path === config.explicitFileName) return;
    if (!APPLICATION_DATA.test(basename(path))) return;
    for (const marker of HOME_DIRECTORY_MARKERS)
      if (await remote.has(directory, marker)) this.#remoteHomes.add(directory);
  }

  /** Returns why `path` is denied, or `undefined` if it is allowed. A denied directory denies all its contents. */
  getDenialReason(path: string): DenialReason | undefined {
    if (path === ".") return undefined;
    const { denial, denyLists } = this.#getScope(posix.dirname(path));
    const matchesDenyList = () => denyLists.some(({ matches }) => matches(path));
    const isInHome = () =>
      this.remote
        ? this.#remoteHomes.has(posix.dirname(path))
        : isHomeDirectory(dirname(join(this.config.root, path)));
    return (
      denial ?? getDefaultDenial(this.config, path, isInHome) ?? (matchesDenyList() ? "policy" : undefined)
    );
  }

  assertAllowed(path: string): void {
    const denial = this.getDenialReason(path);
    if (denial) throw createDeniedError(denial);
  }

  isDenied(path: string): boolean {
    return this.getDenialReason(path) !== undefined;
  }

  hasPolicyFile(directory: string): boolean {
    const [, ...fileDenyLists] = this.#getScope(directory).denyLists;
    return fileDenyLists.some((denyList) => denyList.directory === directory);
  }

  /** Changes with the policy files that apply to the entries of `directory`. It is the same on every machine. */
  getVersion(directory: string): string {
    const [, ...fileDenyLists] = this.#getScope(directory).denyLists;
    return fileDenyLists.map(({ version }) => version).join("");
  }

  #getScope(directory: string): Scope {
    const cached = this.#scopes.get(directory);
    if (cached) return cached;
    if (this.remote) throw new Error(`The policy of ${directory} was not loaded.`);
    if (this.#scopes.size >= MAX_CACHED_SCOPES) this.#scopes.clear();
    return this.#createScope(
      directory,
      this.#shouldReadPolicyFile(directory) ? readPolicyFile(this.config.root, directory) : undefined,
    );
  }

  /** Whether a policy file in `directory` would apply. */
  #shouldReadPolicyFile(directory: string): boolean {
    return !this.#getDirectoryDenial(directory) && this.config.explicitFileName === undefined;
  }

  #getDirectoryDenial(directory: string): DenialReason | undefined {
    return directory === "." ? this.rootScope.denial : this.getDenialReason(directory);
  }

  #createScope(directory: string, fileDenyList?: DenyList): Scope {
    const { denyLists } = directory === "." ? this.rootScope : this.#getScope(posix.dirname(directory));
    const scope = {
      denial: this.#getDirectoryDenial(directory),
      denyLists: fileDenyList ? [...denyLists, fileDenyList] : denyLists,
    };
    this.#scopes.set(directory, scope);
    return scope;
  }
}

/** Returns why the last segment of `path` is denied by default, or `undefined` if it is not. */
function getDefaultDenial(
  { root, explicitFileName, policy }: PolicyConfig,
  path: string,
  isInHome: () => boolean,
): DenialReason | undefined {
  // Includes the root's name, so that serving ~/.config exposes no credential.
  if (isCredential(`${basename(root)}/${path}`)) return "credential";
  if (path === explicitFileName) return undefined;
  const name = basename(path);
  if (isJunk(name)) return "junk";
  if (name.toLowerCase() === POLICY_FILE) return "policy";
  if (policy.hidden) return undefined;
  const isHidden = name.startsWith(".") || (APPLICATION_DATA.test(name) && isInHome());
  return isHidden ? "hidden" : undefined;
}

function isHomeDirectory(directory: string): boolean {
  return (
    STANDARD_HOME_PATH.test(directory) ||
    HOME_DIRECTORY_MARKERS.some((marker) => existsSync(join(directory, marker))) ||
    directory === resolveRealPathIfPossible(homedir())
  );
}
