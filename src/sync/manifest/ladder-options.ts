import { createParameterError } from "../../common/parameter-error.ts";
import {
  defaultLadder,
  KEEPABLE_FIELDS,
  type Ladder,
  maxRenditionSize,
  type RenditionType,
} from "./ladder.ts";
import { renditionExtensions } from "./mapping.ts";

/** Changes to a tree's ladder. Omitted options retain the tree's stored values. */
export interface LadderOptions extends Partial<Omit<Ladder, "quality">> {
  /** From 1 to 100: for every type, or by type. Default: 50 for AVIF, and 82 for WebP and JPEG. */
  quality?: number | Partial<Ladder["quality"]>;
}

const RENDITION_TYPES = Object.keys(renditionExtensions) as RenditionType[];
/** Keeps a manifest well below `MAX_MANIFEST_BYTES`. */
const MAX_WIDTH_COUNT = 32;

/**
 * Validates untrusted `options` and merges them over `base`. The result is normalized, so equal ladders serialize
 * identically.
 */
export function applyLadderOptions(base: Ladder, options: LadderOptions): Ladder {
  const { widths = base.widths, types = base.types, quality = {}, full = base.full } = options;
  const { video = base.video, keep = base.keep } = options;
  const maxWidth = maxRenditionSize.width;
  assertList("widths", `integers from 1 to ${maxWidth}`, widths, (width) => isIntegerUpTo(maxWidth, width));
  if (widths.length > MAX_WIDTH_COUNT)
    throw createParameterError("widths", `at most ${MAX_WIDTH_COUNT} values`, widths);
  if (typeof full !== "boolean") throw createParameterError("full", "a boolean", full);
  if (!full && widths.length === 0)
    throw createParameterError("widths", "at least one value", widths, "full is off.");
  const ladder = {
    widths: [...new Set(widths)].sort((a, b) => a - b),
    types: validateSelection("types", RENDITION_TYPES, types),
    quality: resolveQualities(base, quality),
    full,
    video: validateSelection("video", defaultLadder.video, video),
    keep: validateSelection("keep", KEEPABLE_FIELDS, keep),
  };
  if (ladder.types.length === 0) throw createParameterError("types", "at least one value", types);
  return ladder;
}

/** Splits `options` into the ladder options and all others. */
export function splitLadderOptions<Input extends LadderOptions>(
  options: Input,
): [LadderOptions, Omit<Input, keyof LadderOptions>] {
  const { widths, types, quality, full, video, keep, ...otherOptions } = options;
  return [{ widths, types, quality, full, video, keep }, otherOptions];
}

function resolveQualities(base: Ladder, quality: NonNullable<LadderOptions["quality"]>): Ladder["quality"] {
  const isByType = typeof quality === "object" && quality !== null && !Array.isArray(quality);
  const entries = isByType
    ? Object.entries(quality)
    : RENDITION_TYPES.map((type) => [type, quality] as const);
  for (const [type, value] of entries) {
    if (!Object.hasOwn(renditionExtensions, type))
      throw createParameterError("the keys of quality", `any of ${RENDITION_TYPES.join(", ")}`, type);
    if (!isIntegerUpTo(100, value)) throw createParameterError("quality", "an integer from 1 to 100", value);
  }
  return { ...base.quality, ...Object.fromEntries(entries) };
}

/** Validates `selected`, and returns it in the order of `allowed`. */
function validateSelection<Name extends string>(option: string, allowed: Name[], selected: Name[]): Name[] {
  assertList(option, `any of ${allowed.join(", ")}`, selected, (name) => allowed.includes(name));
  return allowed.filter((name) => selected.includes(name));
}

/** Throws an error that names the first invalid item of `list`. */
function assertList<T>(option: string, expected: string, list: T[], isValid: (item: T) => boolean): void {
  const invalidValues = Array.isArray(list) ? [...list].filter((item) => !isValid(item)) : [list];
  if (invalidValues.length > 0) throw createParameterError(option, `a list of ${expected}`, invalidValues[0]);
}

function isIntegerUpTo(max: number, value: unknown): boolean {
  return Number.isInteger(value) && Number(value) >= 1 && Number(value) <= max;
}
