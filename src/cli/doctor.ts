import { copyFile, mkdir, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pMap from "p-map";
import { asProofsheetError, getErrorMessage, type PlainError, ProofsheetError } from "../common/errors.ts";
import { resolveImageSpec } from "../common/image-spec.ts";
import { resolvePackageFile, version } from "../common/package.ts";
import { formatBytes } from "../common/units.ts";
import { type Options, resolveSettings, type Settings } from "../config/settings.ts";
import { describeSandbox, isFullyConfined, selectMechanisms } from "../engines/sandbox.ts";
import type { Format } from "../formats/format.ts";
import { builtInFormats, loadFormats } from "../formats/table.ts";
import { Thumbnailer } from "../library/thumbnailer.ts";
import { getAvailableMemory } from "../platform/memory.ts";
import { getCacheDirectory } from "../storage/storage-config.ts";
import type { FileResult } from "../sync/report.ts";
import { sync } from "../sync/sync.ts";
import { loadOptions, type SettingFlags } from "./flags.ts";
import { printJson, printLine } from "./terminal.ts";

type DoctorFlags = SettingFlags & { json?: boolean };

interface CheckResult {
  name: string;
  label: string;
  ok: boolean;
  error?: PlainError;
}

/** Checks Poppler, which is needed only for a PDF that does not embed its non-Latin fonts. */
const PDF_FONTS_CHECK = {
  name: "pdf-fonts",
  label: "PDF that does not embed its non-Latin fonts",
  sample: "unembedded-font.pdf",
};

/** Checks LibRaw, which is needed only for a RAW file without a large enough embedded preview. */
const RAW_SENSOR_CHECK = {
  name: "raw-sensor",
  label: "RAW without a large enough preview",
  sample: "no-preview.dng",
};

/** LibreOffice opens these formats only if it is sandboxed, or can be started with some components disabled. */
const LEGACY_OFFICE_CHECK = { name: "office-old", label: "doc, xls, ppt and RTF", sample: "memo.rtf" };

export async function runDoctorCommand({ json, ...flags }: DoctorFlags): Promise<number> {
  // The checks run on this machine, and the user's `deny` globs must not match the samples.
  const options = { ...loadOptions(flags), redis: undefined, deny: [] };
  const settings = resolveSettings(options);
  await loadFormats(settings);
  const checks = [
    ...(await checkThumbnails(settings)),
    await runCheck("ladder", "sync: WebP ladders", () => syncSample("photo.jpg", options)),
    await runCheck("web-video", "sync: web video", () => syncSample("clip.mp4", options)),
  ];
  const ok = checks.every((result) => result.ok);
  const report = {
    ok,
    version,
    checks,
    sandbox: selectMechanisms(settings),
    confined: {
      libreoffice: isFullyConfined(selectMechanisms(settings, "office")),
      chromium: isFullyConfined(selectMechanisms(settings, "browser")),
      ffmpegAndPoppler: isFullyConfined(selectMechanisms(settings)),
    },
    memoryBudget: settings.memory ?? Math.round(getAvailableMemory() / 2),
    cacheDir: getCacheDirectory(settings),
  };
  if (json) printJson(report);
  else {
    printLine(`proofsheet ${version} on Node ${process.versions.node}`);
    printLine();
    printChecks(checks);
    printLine();
    printLine(`Sandbox  ${describeSandbox(settings)}`);
    printLine(`Memory   ${formatBytes(report.memoryBudget)} for conversions`);
    printLine(`Cache    ${report.cacheDir}`);
  }
  return ok ? 0 : 1;
}

async function checkThumbnails(settings: Settings): Promise<CheckResult[]> {
  const thumbnailer = new Thumbnailer(settings);
  const checkFormat = ({ name, label, sample }: Pick<Format, "name" | "label" | "sample">) =>
    runCheck(name, label, () =>
      thumbnailer.thumbnails(resolvePackageFile(`samples/${sample}`), [resolveImageSpec({})]),
    );
  const formats = [...builtInFormats, PDF_FONTS_CHECK, RAW_SENSOR_CHECK, LEGACY_OFFICE_CHECK];
  const checks = await pMap(formats, checkFormat, { concurrency: thumbnailer.slotCount });
  await thumbnailer.close();
  return checks;
}

async function syncSample(sample: string, options: Options): Promise<void> {
  const tempDirectory = await mkdtemp(join(tmpdir(), "proofsheet-"));
  try {
    await mkdir(join(tempDirectory, "originals"));
    await copyFile(resolvePackageFile(`samples/${sample}`), join(tempDirectory, "originals", sample));
    const { files } = await sync(join(tempDirectory, "originals"), join(tempDirectory, "derived"), options);
    const [{ outcome, code = "internal", reason, install }] = files as [FileResult];
    if (outcome !== "built") throw new ProofsheetError(code, reason, { install });
  } finally {
    await rm(tempDirectory, { recursive: true, force: true });
  }
}

async function runCheck(name: string, label: string, action: () => Promise<unknown>): Promise<CheckResult> {
  try {
    await action();
    return { name, label, ok: true };
  } catch (cause) {
    const error = asProofsheetError(cause, "internal", getErrorMessage(cause)).toPlain();
    return { name, label, ok: false, error };
  }
}

function printChecks(checks: CheckResult[]): void {
  for (const { name, label, error } of checks) {
    const status = !error ? "ok" : error.code === "converter-missing" ? "missing" : "FAILED";
    printLine(`  ${status.padEnd(8)} ${name.padEnd(13)} ${label}`);
    for (const line of [error?.message, error?.detail?.trim().slice(-300)]) {
      if (line) printLine(`${" ".repeat(25)}${line}`);
    }
  }
}
