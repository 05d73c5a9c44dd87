// The parent parses a content result to validate it. These limits bound the memory and time that this takes.
import { MiB } from "../../common/units.ts";

const MAX_JSON_LENGTH = 32 * MiB;
/** The maximum count of `[`, `{` and `,` outside strings. The largest CSV table has about a quarter of this. */
const MAX_DELIMITER_COUNT = 2_000_000;

/** Returns whether `json` is small enough to parse, without parsing it. */
export function isWithinContentLimits(json: string): boolean {
  if (json.length <= MAX_DELIMITER_COUNT) return true;
  return json.length <= MAX_JSON_LENGTH && countDelimiters(json) <= MAX_DELIMITER_COUNT;
}

function countDelimiters(json: string): number {
  let delimiterCount = 0;
  let isInString = false;
  for (let index = 0; index < json.length; index++) {
    const character = json[index];
    if (character === "\\") index++;
    else if (character === '"') isInString = !isInString;
    else if (!isInString && (character === "," || character === "[" || character === "{")) delimiterCount++;
  }
  return delimiterCount;
}
