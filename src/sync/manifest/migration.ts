// The only module that parses recipe text. Its strings are from past releases, and must not change with `recipe.ts`.
import type { BuildSettings, Manifest, ManifestOrigin, Rendition } from "./manifest.ts";

/** A manifest with every field that the logic of `sync` reads, whichever release wrote it. */
export type MigratedManifest<T extends ManifestOrigin = Manifest> = T & { build: BuildSettings };

const KEEP_FIELDS = ["copyright", "author", "date", "caption"] as const;
const X264_SETTINGS = "crf23-veryfast-60fps-aac128k";

/** The only ladder of the releases that recorded no rendition recipes, and its rendition recipes. */
const FIRST_LADDER = {
  image: " ladder1-w320.640.960.1280.1920.2560-q82-e2",
  video: ` video1-1080at6000k-720at3000k-${X264_SETTINGS}-poster1920q82e2`,
};
const FIRST_IMAGE_RECIPE = "ladder1-q82e2";
const FIRST_VIDEO_RECIPES: Record<string, string> = {
  "1080.mp4": `video1-1080at6000k-${X264_SETTINGS}`,
  "720.mp4": `video1-720at3000k-${X264_SETTINGS}`,
  "poster.webp": "video1-poster1920-q82e2",
};

/** Derives `build`, and each rendition's `recipe` and `hasAttribution`, for a manifest or origin that has no `build`. */
export function migrateManifest<T extends ManifestOrigin & Partial<Manifest>>(
  manifest: T,
): MigratedManifest<T> {
  if (manifest.build) return manifest as MigratedManifest<T>;
  const { kind = "image", recipe, renditions } = manifest;
  const [, format = "", formatVersion = 0] = /^(.*)@(\d+) /.exec(recipe) ?? [];
  const customSettings = recipe.split(" own-")[1]?.split("-");
  const build = {
    format,
    formatVersion: Number(formatVersion),
    customLadder: customSettings !== undefined,
    keep: KEEP_FIELDS.filter((field) => customSettings?.includes(field)),
  };
  const migrateRendition = (rendition: Rendition): Rendition => {
    if (rendition.recipe === undefined) {
      const firstRecipe = kind === "image" ? FIRST_IMAGE_RECIPE : FIRST_VIDEO_RECIPES[rendition.file];
      return recipe.endsWith(FIRST_LADDER[kind]) ? { ...rendition, recipe: firstRecipe } : rendition;
    }
    // Without attribution, a rendition's recipe ends with the encoder settings.
    return /-(?:q\d+e\d+|aac\d+k)$/.test(rendition.recipe)
      ? rendition
      : { ...rendition, hasAttribution: true };
  };
  return { ...manifest, build, ...(renditions && { renditions: renditions.map(migrateRendition) }) };
}
