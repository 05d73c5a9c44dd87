import { fstatSync, mkdirSync, statSync } from "node:fs";
import { availableParallelism } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import pMap from "p-map";
import { asProofsheetError, getErrorMessage, ProofsheetError } from "../common/errors.ts";
import { imageTypes, type PictureRequest, parseImageSpec, splitImageOptions } from "../common/image-spec.ts";
import { resolveSettings } from "../config/settings.ts";
import { getExtension } from "../formats/format.ts";
import { getTypeByExtension } from "../formats/table.ts";
import { Thumbnailer } from "../library/thumbnailer.ts";
import type { Thumbnail } from "../operations/thumbnail/operation.ts";
import { tryOrUndefined } from "../platform/system.ts";
import { createFlagError, loadOptions, type SettingFlags, UsageError } from "./flags.ts";
import { type InputFlags, resolveInputs } from "./inputs.ts";
import { writeOutputFile } from "./output-file.ts";
import { printError, printJson, printLine } from "./terminal.ts";

interface ThumbFlags extends SettingFlags, PictureRequest, InputFlags {
  output?: string;
  outDir?: string;
  json?: boolean;
}

const STDIN_FD = 0;

export async function runThumbCommand(paths: string[], flags: ThumbFlags): Promise<number> {
  const { output, outDir, json, root, name, ...otherFlags } = flags;
  const [request, settingFlags] = splitImageOptions(otherFlags);
  const spec = parseImageSpec(Object.entries({ ...request, type: resolveOutputType(output, request.type) }));
  const settings = resolveSettings({ concurrency: availableParallelism(), ...loadOptions(settingFlags) });
  if (output === "-" && json) throw new UsageError("--json and -o - both need standard output.");
  const inputs = resolveInputs(paths, flags);
  const names = inputs.map((input) =>
    typeof input === "string" ? basename(resolve(root ?? ".", input)) : input.name,
  );
  const outputs = getOutputPaths(names, imageTypes[spec.type].extensions[0], output, outDir);
  const inputFiles = inputs.flatMap<string | number>((input) =>
    typeof input === "string" ? [input, resolve(root ?? ".", input)] : STDIN_FD,
  );
  assertNoInputOverwritten(outputs, inputFiles);
  const thumbnailer = new Thumbnailer(settings);
  const options = { root, assets: settings.assets };
  async function writeThumbnail(path: string, index: number) {
    const file = outputs[index] as string;
    try {
      const [thumbnail] = await thumbnailer.thumbnails(inputs[index] ?? path, [spec], options);
      const { data, cache, ...metadata } = thumbnail as Thumbnail;
      writeOutput(file, data);
      if (!json && file !== "-") printLine(`${path} -> ${file} (${metadata.width}x${metadata.height})`);
      return { path, output: file, ...metadata, bytes: data.length };
    } catch (cause) {
      const error = asProofsheetError(cause, "internal", getErrorMessage(cause));
      if (!json) printError(`${path}: ${error.message} (${error.code})`);
      return { path, error: { ...error.toJSON(), detail: error.detail } };
    }
  }
  const results = await pMap(paths, writeThumbnail, { concurrency: 4 * thumbnailer.slotCount });
  await thumbnailer.close();
  if (json) printJson(results);
  return results.some((result) => "error" in result) ? 1 : 0;
}

/** The extension of `output` determines the type, and must agree with `--type`. */
function resolveOutputType(output = "", requestedType?: string): string | undefined {
  const extension = getExtension(output);
  const types = Object.entries<{ extensions: readonly string[] }>(imageTypes);
  const extensionType = types.find(([, { extensions }]) => extensions.includes(extension))?.[0];
  if (extensionType && requestedType && extensionType !== requestedType)
    throw createFlagError("--type", `${extensionType} (the extension of --output)`, requestedType);
  const typeNames = Object.keys(imageTypes).join(", ");
  if (!extensionType && getTypeByExtension(output))
    throw createFlagError("the extension of --output", `one of ${typeNames}`, extension);
  return requestedType ?? extensionType;
}

function getOutputPaths(names: string[], extension: string, output?: string, outDir?: string): string[] {
  if (output === undefined && outDir === undefined)
    throw new UsageError("Either -o FILE or --out-dir DIR is required.");
  if (output !== undefined && names.length > 1)
    throw createFlagError("--output", "1 input", names.length, "Use --out-dir for several.");
  const usedNames = new Set<string>();
  return names.map((name) => {
    let uniqueName = buildFileName(name, `.${extension}`);
    // a/x.jpg and b/x.jpg get distinct output names, also on a case-insensitive file system.
    for (let copyNumber = 2; usedNames.has(uniqueName.toLowerCase()); copyNumber++)
      uniqueName = buildFileName(name, `-${copyNumber}.${extension}`);
    usedNames.add(uniqueName.toLowerCase());
    return output ?? join(outDir as string, uniqueName);
  });
}

/** Truncates `name` at a character boundary, so that it fits with `suffix` in the 255 bytes that file systems allow. */
function buildFileName(name: string, suffix: string): string {
  const { read } = new TextEncoder().encodeInto(name, new Uint8Array(255 - suffix.length));
  return name.slice(0, read) + suffix;
}

function assertNoInputOverwritten(outputs: string[], inputs: (string | number)[]): void {
  const inputIds = new Set(inputs.map(getFileId).filter(Boolean));
  const conflict = outputs.find((file) => file !== "-" && inputIds.has(getFileId(file)));
  if (conflict)
    throw new ProofsheetError(
      "refused",
      `${conflict} is one of the inputs, and originals are never written to.`,
    );
}

function writeOutput(file: string, data: Buffer): void {
  if (file === "-") process.stdout.write(data);
  else {
    mkdirSync(dirname(file), { recursive: true });
    writeOutputFile(file, data);
  }
}

/** Returns an ID that is the same for every name and link of one file. */
function getFileId(file: string | number): string | undefined {
  const stats = tryOrUndefined(() =>
    typeof file === "number" ? fstatSync(file, { bigint: true }) : statSync(file, { bigint: true }),
  );
  return stats && `${stats.dev}:${stats.ino}`;
}
