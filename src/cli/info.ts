import pMap from "p-map";
import { asProofsheetError, getErrorMessage } from "../common/errors.ts";
import type { Facts } from "../common/metadata.ts";
import { formatBytes } from "../common/units.ts";
import { resolveSettings } from "../config/settings.ts";
import { Thumbnailer } from "../library/thumbnailer.ts";
import { loadOptions, type SettingFlags } from "./flags.ts";
import { type InputFlags, resolveInputs } from "./inputs.ts";
import { printError, printJson, printLine } from "./terminal.ts";

interface InfoFlags extends SettingFlags, InputFlags {
  location?: boolean;
  json?: boolean;
}

export async function runInfoCommand(paths: string[], flags: InfoFlags): Promise<number> {
  const { root, name, location, json, ...settingFlags } = flags;
  const thumbnailer = new Thumbnailer(resolveSettings(loadOptions(settingFlags)));
  const inputs = resolveInputs(paths, flags);
  const inspectPath = (path: string, index: number) =>
    thumbnailer.inspect(inputs[index] ?? path, { root, location }).then(
      (metadata) => ({ path, ...metadata }),
      (cause) => ({ path, error: asProofsheetError(cause, "internal", getErrorMessage(cause)) }),
    );
  const results = await pMap(paths, inspectPath, { concurrency: 4 * thumbnailer.slotCount });
  await thumbnailer.close();

  if (json) printJson(results);
  else {
    for (const [index, { path, ...result }] of results.entries()) {
      const separator = index > 0 ? [""] : [];
      if ("error" in result) printError(`${path}: ${result.error.message} (${result.error.code})`);
      else for (const line of [...separator, path, ...formatMetadataLines(result)]) printLine(line);
    }
  }
  return results.some((result) => "error" in result) ? 1 : 0;
}

/** One field per line, with the field names of `--json`. */
function formatMetadataLines(metadata: Facts): string[] {
  const { size, duration, location } = metadata;
  const displayValues = {
    ...metadata,
    size: size === undefined ? size : formatBytes(size),
    duration: duration && `${duration} s`,
    location: location && `${location.latitude}, ${location.longitude}`,
  };
  return Object.entries(displayValues).flatMap(([name, value]) =>
    value === undefined ? [] : `  ${name.padEnd(12)}${String(value).replace(/\n+/g, " ")}`,
  );
}
