import type { Source } from "../common/source.ts";
import type { Format } from "../formats/format.ts";
import type { DecodeContext } from "../image/decoder.ts";

/** The input of a task on one file. `source` has the version that the job expects. */
export interface FileTask {
  source: Source;
  format: Format;
  context: DecodeContext;
}
