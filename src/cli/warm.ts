import { setMaxListeners } from "node:events";
import { availableParallelism } from "node:os";
import { getErrorMessage } from "../common/errors.ts";
import { getArea } from "../common/geometry.ts";
import {
  isScreenSized,
  type PictureRequest,
  parseImageSpec,
  splitImageOptions,
} from "../common/image-spec.ts";
import { formatBytes } from "../common/units.ts";
import { resolveSettings } from "../config/settings.ts";
import { getBrowsePageSpecs, type WarmResult, warmCache } from "../service/cache-warming.ts";
import { FileService } from "../service/file-service.ts";
import { createStorageConfig } from "../storage/storage-config.ts";
import { ProgressTracker } from "../sync/progress.ts";
import { loadOptions, type SettingFlags } from "./flags.ts";
import { ProgressBar } from "./progress.ts";
import { createInterruptSignal, printError, printJson, printLine } from "./terminal.ts";

/** A default thumbnail of a photo has about 11 KB. */
const TYPICAL_BYTES_PER_PIXEL = 0.13;

type WarmFlags = SettingFlags & PictureRequest & { json?: boolean };

export async function runWarmCommand(directory: string, { json, ...otherFlags }: WarmFlags): Promise<number> {
  const [request, flags] = splitImageOptions(otherFlags);
  const imageOptions = Object.entries(request);
  const specs = imageOptions.length > 0 ? [parseImageSpec(imageOptions)] : getBrowsePageSpecs();
  // The estimate counts one theme, since only a few formats render differently in the other.
  const pixelCounts = specs.filter(({ theme }) => theme === specs[0]?.theme).map(({ box }) => getArea(box));
  const settings = resolveSettings({ concurrency: availableParallelism(), ...loadOptions(flags) });
  const signal = createInterruptSignal();
  setMaxListeners(0, signal);
  const bar = new ProgressBar(process.stderr);
  const tracker = new ProgressTracker(
    "building",
    process.stderr.isTTY ? (progress) => bar.show(progress) : undefined,
  );
  const printNotice = (message: string) => bar.printAbove(() => printError(message));
  const summary = { made: 0, cached: 0, skipped: 0, failed: 0, bytes: 0 };
  const failures: WarmResult[] = [];
  let imageCount = 0;
  let cacheError: unknown;

  const cacheSettingName = specs.some(isScreenSized) ? "previewCache" : "cache";
  const { diskEntries, diskBytes } = settings[cacheSettingName];

  /** Names the cache limits to raise, or returns `undefined` if `count` images of `bytes` in total fit. */
  function describeExceededLimits(count = imageCount, bytes = summary.bytes): string | undefined {
    const increases = [
      count > diskEntries && `${cacheSettingName}.diskEntries from ${diskEntries} to at least ${count}`,
      bytes > diskBytes &&
        `${cacheSettingName}.diskBytes from ${formatBytes(diskBytes)} to more than ${formatBytes(Math.round(bytes))}`,
    ].filter(Boolean);
    if (increases.length === 0) return undefined;
    return `In the --config file of warm and serve, raise ${increases.join(", and ")}.`;
  }

  function onPathsListed(paths: string[]): void {
    for (const _ of paths) tracker.addFile(0);
    const bytesPerFile = pixelCounts.reduce((sum, pixels) => sum + pixels) * TYPICAL_BYTES_PER_PIXEL;
    const hint = describeExceededLimits(paths.length * pixelCounts.length, paths.length * bytesPerFile);
    if (hint) printNotice(`The cache may be too small for this directory. ${hint}`);
  }

  function onDone(result: WarmResult): void {
    const wasFull = describeExceededLimits() !== undefined;
    summary[result.outcome]++;
    if ("bytes" in result) {
      summary.bytes += result.bytes;
      imageCount += result.imageCount;
    }
    if (result.outcome === "failed") failures.push(result);
    const reason = "error" in result ? `: ${result.error.message}` : "";
    if (!json && (result.outcome === "failed" || !process.stdout.isTTY))
      bar.printAbove(() => printLine(`${result.outcome.padEnd(8)}${result.path}${reason}`));
    if (!wasFull && describeExceededLimits())
      printNotice("The cache is full: new images now evict earlier ones.");
    tracker.finishFile(result.path, 0, result.outcome === "made");
  }

  const service = await FileService.open(createStorageConfig(directory, settings), settings, {
    onNotice: printNotice,
    onCacheError(error) {
      cacheError = error;
    },
  });
  try {
    await warmCache(service, settings, { specs, signal, onPathsListed, onDone });
  } finally {
    bar.clear();
    await service.close();
  }

  const hint = describeExceededLimits();
  const warning = cacheError
    ? `The cache cannot be written: ${getErrorMessage(cacheError)}`
    : hint && `The cache is too small for this directory. ${hint}`;
  const { made, cached, skipped, failed } = summary;
  if (json) printJson({ ...summary, failures, warning });
  else printLine(`${made} made, ${cached} already cached, ${skipped} skipped, ${failed} failed.`);
  if (warning) printError(warning);
  return summary.failed > 0 || cacheError ? 1 : 0;
}
