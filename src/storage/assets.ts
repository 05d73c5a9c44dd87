import type { FileVersion } from "../common/source.ts";

/** A file that a render requested, whether or not it existed and was allowed. */
export interface Dependency {
  path: string;
  /** Set if it was opened. */
  fileVersion?: FileVersion;
  /** If it was denied: the version of the policy files that apply to it. */
  deniedPolicyVersion?: string;
}
