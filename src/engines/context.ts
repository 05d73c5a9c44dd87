import type { ChildSettings } from "../config/settings.ts";

/** The child process state that an engine needs. Both fields are constant for the child's lifetime. */
export interface EngineContext {
  settings: ChildSettings;
  /** Private, and removed when the child exits for any reason. Each job removes its own files. */
  tempDir: string;
}
