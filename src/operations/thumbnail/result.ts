// Validates the result of a render or a collage. It uses no schema library, since every `thumb` command runs it.
import { canCover, getArea, type Size } from "../../common/geometry.ts";
import { type EncodedImage, MAX_OUTPUT_SIZE, type PictureSpec } from "../../common/image-spec.ts";
import { getFileVersion } from "../../common/source.ts";
import { KiB } from "../../common/units.ts";
import { signatures } from "../../formats/image/signatures.ts";
import type { Dependency } from "../../storage/assets.ts";
import { assertValidResult, isBoundedArray } from "../result.ts";
import type { RenderResult } from "./job.ts";

/** Twice the size of uncompressed RGBA. */
const MAX_BYTES_PER_PIXEL = 8;
const MAX_HEADER_BYTES = 64 * KiB;
const MAX_DEPENDENCY_COUNT = 100_000;

/** Returns a copy of `value` that has only the fields of `RenderResult`, with one image for each of `specs`. */
export function parseRenderResult(value: unknown, { specs }: { specs: PictureSpec[] }): RenderResult {
  const { images, dependencies = [], isDraft = false } = value as RenderResult;
  // `runRenderStep` repeats a job for as long as it returns an unrequested draft.
  assertValidResult(isDraft === false || (isDraft === true && specs[0]?.acceptsDraft), "isDraft");
  assertValidResult(isBoundedArray(images, specs.length), "images");
  assertValidResult(isBoundedArray(dependencies, MAX_DEPENDENCY_COUNT), "dependencies");
  return {
    images: specs.map((spec, index) => parseImage(images[index] as EncodedImage, spec, isDraft)),
    dependencies: Array.from(dependencies, parseDependency),
    isDraft,
  };
}

function parseImage(
  { data, type, width, height }: EncodedImage,
  spec: PictureSpec,
  isDraft: boolean,
): EncodedImage {
  const size = { width, height };
  assertValidResult(type === spec.type || (isDraft && (type === "jpeg" || type === "webp")), "type");
  const hasValidSides = [width, height].every((side) => Number.isInteger(side) && side > 0);
  assertValidResult(hasValidSides && canCover(getMaxSize(spec), size), "width or height");
  const maxBytes = MAX_HEADER_BYTES + MAX_BYTES_PER_PIXEL * getArea(size);
  assertValidResult(data instanceof Uint8Array && data.length <= maxBytes, "data");
  assertValidResult(signatures[type](Buffer.from(data.subarray(0, KiB))), "signature");
  // A view retains the complete IPC message, but the caches count only `data.length`.
  const isSmallView = data.buffer.byteLength > 2 * data.length;
  return { data: isSmallView ? Buffer.from(new Uint8Array(data).buffer) : data, type, width, height };
}

/** With `fit: "inside"`, `box.cover` means that one side is unconstrained. */
function getMaxSize({ box, fit }: PictureSpec): Size {
  return fit === "inside" && box.cover ? MAX_OUTPUT_SIZE : box;
}

/** The process that ran the child records the dependencies. They arrive here as JSON if that is a worker. */
function parseDependency({ path, fileVersion, deniedPolicyVersion }: Dependency): Dependency {
  assertValidResult(typeof path === "string", "dependency path");
  return { path, fileVersion: fileVersion && getFileVersion(fileVersion), deniedPolicyVersion };
}
