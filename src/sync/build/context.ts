import type { EngineSettings } from "../../config/settings.ts";
import type { Format } from "../../formats/format.ts";
import type { DerivedTree } from "../output/derived-tree.ts";
import type { RenditionsJob } from "./job-types.ts";
import type { Original } from "./original.ts";

/** The state shared by the steps of one `RenditionsJob`. */
export interface BuildContext {
  job: RenditionsJob;
  original: Original;
  format: Format;
  settings: EngineSettings;
  tree: DerivedTree;
}
