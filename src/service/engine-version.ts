import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import type { EngineSettings } from "../config/settings.ts";
import { getProgramVersion } from "../engines/programs.ts";
import type { Format } from "../formats/format.ts";
import { getFontsChangeTime } from "../platform/fonts.ts";

const packageVersions = new Map<string, string>();

/** Returns text that changes with whatever renders `format`, but not with every release. Loads and starts no engine. */
export function computeEngineVersion(format: Format, settings: EngineSettings): string {
  return [
    // No font is used for photos and videos.
    format.renditions ? "" : getFontsChangeTime(),
    format.name,
    format.version,
    ...["sharp", ...(format.packages ?? [])].map(readPackageVersion),
    ...(format.programs ?? []).map((name) => getProgramVersion(name, settings)),
  ].join(" ");
}

function readPackageVersion(name: string): string {
  if (!packageVersions.has(name)) {
    // Not every package exports its package.json, so this searches Node's module directories.
    const directories = createRequire(import.meta.url).resolve.paths(name) ?? [];
    const file = directories.map((directory) => join(directory, name, "package.json")).find(existsSync);
    packageVersions.set(name, file ? JSON.parse(readFileSync(file, "utf8")).version : "");
  }
  return packageVersions.get(name) as string;
}
