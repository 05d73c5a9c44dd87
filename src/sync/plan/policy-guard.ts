import { posix } from "node:path";
import type { PlainError } from "../../common/errors.ts";
import { computeShortHash } from "../../storage/change-token.ts";
import { joinChildPath } from "../../storage/paths.ts";
import { POLICY_FILE } from "../../storage/policy/policy-file.ts";
import { listPathPrefixes } from "../manifest/mapping.ts";
import { POLICIES_STATE_FILE, readStateFile } from "../output/state-files.ts";
import type { SyncContext } from "../sync-context.ts";

const DENY_SETTING = "deny";

/**
 * Tracks the policies that a tree was built under. What a missing policy denied is unknown, so nothing new is published
 * in its scope.
 */
export class PolicyGuard {
  readonly #recorded: Set<string>;
  readonly #present = new Set<string>();

  constructor(private readonly context: SyncContext) {
    this.#recorded = new Set(readStateFile(context.tree.root, POLICIES_STATE_FILE));
    if (context.storageConfig.policy.deny.length > 0) this.#present.add(DENY_SETTING);
  }

  visitDirectory(directory: string): void {
    if (this.context.policy.hasPolicyFile(directory)) this.#present.add(computeShortHash(directory));
  }

  /**
   * Returns the error that prevents the first publication of a file, if any. `paths` are its path and its real path.
   */
  findMissingPolicyError(paths: string[]): PlainError | undefined {
    if (this.#recorded.size === 0) return undefined;
    if (this.#recorded.has(DENY_SETTING) && !this.#present.has(DENY_SETTING))
      return createMissingPolicyError('the "deny" setting');
    const { policy } = this.context;
    const directory = paths
      .flatMap((path) => [".", ...listPathPrefixes(posix.dirname(path))])
      .find((ancestor) => this.#recorded.has(computeShortHash(ancestor)) && !policy.hasPolicyFile(ancestor));
    if (directory !== undefined) return createMissingPolicyError(joinChildPath(directory, POLICY_FILE));
  }

  listUnrecorded(): string[] {
    return [...this.#present].filter((line) => !this.#recorded.has(line));
  }
}

function createMissingPolicyError(policy: string): PlainError {
  const message = `An earlier sync had ${policy}, which is now missing and may have denied this. Restore it, or delete ${POLICIES_STATE_FILE} from the derived directory to publish without it.`;
  return { code: "refused", message };
}
