// A directory's recipe determines whether it is current without opening the original. If it is not, each rendition's
// recipe determines which files are still current. Recipes are only compared for equality.

import type { EngineSettings } from "../../config/settings.ts";
import { findProgram } from "../../engines/programs.ts";
import type { Format } from "../../formats/format.ts";
import type { Attribution } from "../../image/attribution.ts";
import { computeShortHash } from "../../storage/change-token.ts";
import { defaultLadder, encoderEfforts, type Ladder, type RenditionType } from "./ladder.ts";
import type { BuildSettings, Manifest } from "./manifest.ts";
import { renditionExtensions } from "./mapping.ts";
import type { MigratedManifest } from "./migration.ts";
import { getPresetsByName, poster, presetEncoding, videoPresets } from "./presets.ts";

/** The fields of a format that determine its renditions. */
type RecipeFormat = Pick<Format, "name" | "renditionsVersion" | "renditions" | "optionalConverter">;

/** Increment whenever the same pixels would be resized differently. */
const RESIZE_VERSION = "ladder1";
/** Increment whenever the same video would be filtered, encoded or copied differently. */
const TRANSCODE_VERSION = "video1";
/** Marks the recipe of a non-default ladder. */
const CUSTOM_LADDER_MARKER = " own-";

const { crf, x264Preset, maxFps, audioBitrate } = presetEncoding;
const X264_SETTINGS = `crf${crf}-${x264Preset}-${maxFps}fps-aac${audioBitrate / 1000}k`;

/**
 * Returns a manifest's `recipe`, or `undefined` if `format` has no renditions. With `engineSettings`, it records
 * whether its `optionalConverter` is missing, so that the directory is rechecked once that is installed.
 */
export function buildRecipe(format: RecipeFormat, ladder: Ladder, engineSettings?: EngineSettings) {
  const { name, renditionsVersion = 1, renditions, optionalConverter } = format;
  const converterSuffix =
    optionalConverter && engineSettings && !findProgram(optionalConverter, engineSettings)
      ? ` without-${optionalConverter}`
      : "";
  if (!renditions) return undefined;
  return `${name}@${renditionsVersion}${converterSuffix}${formatLadderSettings(renditions, ladder)}`;
}

/** Returns a manifest's `build`. `format` must have renditions. */
export function getBuildSettings(format: RecipeFormat, ladder: Ladder): BuildSettings {
  const { name, renditionsVersion = 1, renditions = "image" } = format;
  const customLadder = isCustomLadder(renditions, ladder);
  return { format: name, formatVersion: renditionsVersion, customLadder, keep: ladder.keep };
}

/** Returns the metadata fields that are in `build.keep` and not in `ladder.keep`. */
export function listDroppedFields(build: BuildSettings, ladder: Ladder): Ladder["keep"] {
  return build.keep.filter((field) => !ladder.keep.includes(field));
}

/** Whether the renditions may contain a copyright or author that is not in `ladder.keep`. */
export function hasDroppedAttribution({ build, renditions }: MigratedManifest, ladder: Ladder): boolean {
  return (
    listDroppedFields(build, ladder).some((field) => field === "copyright" || field === "author") &&
    renditions.some(({ hasAttribution }) => hasAttribution)
  );
}

/** Returns a rendition's `recipe`. `attribution` is its embedded copyright and author, if any. */
export function buildRenditionRecipe(file: string, ladder: Ladder, attribution?: Attribution): string {
  const preset = videoPresets.find((candidate) => candidate.file === file);
  const type = (Object.keys(renditionExtensions) as RenditionType[]).find((candidate) =>
    file.endsWith(renditionExtensions[candidate]),
  );
  const parts = type
    ? [
        file === poster.file ? `${TRANSCODE_VERSION}-poster${poster.box.width}` : RESIZE_VERSION,
        formatEncoderSettings(type, ladder),
      ]
    : [TRANSCODE_VERSION, preset && formatPresetRate(preset), X264_SETTINGS];
  return [...parts, ...(attribution ? [computeShortHash(JSON.stringify(attribution))] : [])].join("-");
}

const formatKindSettings = { image: formatPhotoSettings, video: formatVideoSettings };

function isCustomLadder(kind: Manifest["kind"], ladder: Ladder): boolean {
  const formatSettings = formatKindSettings[kind];
  return ladder.keep.length > 0 || formatSettings(ladder) !== formatSettings(defaultLadder);
}

/** The default ladder uses the first release's recipe syntax, so that its trees stay current. */
function formatLadderSettings(kind: Manifest["kind"], ladder: Ladder): string {
  if (isCustomLadder(kind, ladder))
    return [CUSTOM_LADDER_MARKER + formatKindSettings[kind](ladder), ...ladder.keep].join("-");
  if (kind === "video") return ` ${formatVideoSettings(ladder)}`;
  return ` ${RESIZE_VERSION}-w${ladder.widths.join(".")}-q${ladder.quality.webp}-e${encoderEfforts.webp}`;
}

function formatPhotoSettings(ladder: Ladder): string {
  const { widths, full, types } = ladder;
  // Animations are WebP regardless of `types`.
  const encoders = [...new Set([...types, "webp" as const])].map(
    (type) => type + formatEncoderSettings(type, ladder),
  );
  const sizes = [...widths, ...(full ? ["full"] : [])];
  return [RESIZE_VERSION, `w${sizes.join(".")}`, types.join("."), ...encoders].join("-");
}

function formatVideoSettings(ladder: Ladder): string {
  const posterSettings = `poster${poster.box.width}${formatEncoderSettings("webp", ladder)}`;
  const presetRates = getPresetsByName(ladder.video).map(formatPresetRate);
  return [TRANSCODE_VERSION, ...presetRates, X264_SETTINGS, posterSettings].join("-");
}

function formatEncoderSettings(type: RenditionType, { quality }: Ladder): string {
  return `q${quality[type]}e${encoderEfforts[type]}`;
}

function formatPresetRate({ shortSide, maxBitrate }: (typeof videoPresets)[number]): string {
  return `${shortSide}at${maxBitrate / 1000}k`;
}
