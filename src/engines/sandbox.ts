// Decides, in the parent, how each kind of child is confined.
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { ProofsheetError } from "../common/errors.ts";
import type { WorkerType } from "../common/job-resources.ts";
import type { EngineSettings, ProgramName } from "../config/settings.ts";
import { findSnapTarget } from "../platform/launchers.ts";
import { isBubblewrapUsable } from "../platform/sandbox/bubblewrap.ts";
import { isFileSystemConfined, type Mechanisms } from "../platform/sandbox/confine.ts";
import { getLandlockVersion } from "../platform/sandbox/landlock.ts";
import { canConfine, canStartConfined, loadLibc } from "../platform/sandbox/libc.ts";
import { KERNEL_PATHS, listReadablePaths } from "../platform/sandbox/paths.ts";
import { hasSeccomp } from "../platform/sandbox/seccomp.ts";
import { findExecutables } from "../platform/system.ts";
import { findOfficeServices, findProgram, getInstallCommand, programs as programTable } from "./programs.ts";

const NO_MECHANISMS: Mechanisms = { landlock: 0, seccomp: false, bubblewrap: false };

/** The converters that each kind of child starts, and their configuration files. */
const requirementsByType: Record<WorkerType, { programs: ProgramName[]; paths: string[] }> = {
  general: { programs: ["ffmpeg", "ffprobe", "pdftoppm", "dcraw_emu", "bsdtar"], paths: [] },
  office: { programs: ["soffice"], paths: ["/etc/libreoffice", "/var/lib/libreoffice"] },
  browser: { programs: ["chromium"], paths: ["/etc/chromium", "/etc/chromium.d"] },
  custom: { programs: [], paths: [] },
};

/** Returns the mechanisms that this system offers and `settings` allow for children of `workerType`. */
export function selectMechanisms(settings: EngineSettings, workerType: WorkerType = "general"): Mechanisms {
  // A user's format may need any file or server.
  if (!canConfine || settings.sandbox === "off" || workerType === "custom") return NO_MECHANISMS;
  // A snap gains privileges to set up its own sandbox, which it could not do inside ours.
  if (workerType !== "general" && listPrograms(settings, workerType).some(findSnapTarget))
    return NO_MECHANISMS;
  const libc = loadLibc();
  const landlock = libc ? getLandlockVersion(libc) : 0;
  const bubblewrap = landlock || !canStartConfined ? undefined : findProgram("bwrap", settings);
  return {
    landlock,
    seccomp: libc !== undefined && hasSeccomp(libc),
    bubblewrap: bubblewrap !== undefined && isBubblewrapUsable(bubblewrap),
  };
}

/** Whether `mechanisms` block other files, the network and other processes. */
export function isFullyConfined(mechanisms: Mechanisms): boolean {
  return mechanisms.bubblewrap || (mechanisms.landlock > 0 && mechanisms.seccomp);
}

/** Whether this is a Linux system that provides less than the default sandbox. */
export function isSandboxDegraded(settings: EngineSettings): boolean {
  return canConfine && settings.sandbox !== "off" && !isFullyConfined(selectMechanisms(settings));
}

/** Throws `converter-missing` if `settings.sandbox` requires a sandbox that this system cannot provide. */
export function assertSandboxAvailable(settings: EngineSettings): void {
  const { sandbox } = settings;
  if (sandbox === "auto" || sandbox === "off") return;
  const workerTypes: WorkerType[] = sandbox === "all" ? ["general", "office", "browser"] : ["office"];
  const unconfinedType = workerTypes.find((type) => !isFullyConfined(selectMechanisms(settings, type)));
  if (!unconfinedType) return;
  const { reason, install } = explainMissingSandbox(settings, unconfinedType);
  const message = `The setting sandbox: "${sandbox}" requires Landlock with seccomp, or bubblewrap. ${reason} To run without this guarantee, set sandbox to "auto".`;
  throw new ProofsheetError("converter-missing", message, { install });
}

/** Lists what a child of `workerType` may read, which is never inside `privatePaths`. */
export function listChildPaths(
  settings: EngineSettings,
  workerType: WorkerType,
  privatePaths: string[],
): string[] {
  const programs = listPrograms(settings, workerType);
  const extraPaths = [
    ...requirementsByType[workerType].paths,
    // The child reads wrapper scripts to choose the same browser as the parent.
    ...(workerType === "browser" ? findExecutables(programTable.chromium.candidates) : []),
    ...programs.flatMap(findApplicationDirectory),
  ];
  return [
    ...listReadablePaths(programs, [...extraPaths, ...settings.sandboxPaths], privatePaths),
    ...KERNEL_PATHS,
  ];
}

/** Returns one line that says what is in force, and what is missing. */
export function describeSandbox(settings: EngineSettings & { formats: string[] }): string {
  if (settings.sandbox === "off") return "none: the sandbox setting is off";
  const mechanisms = selectMechanisms(settings);
  const { landlock, seccomp, bubblewrap } = mechanisms;
  const names = [landlock && `Landlock (ABI ${landlock})`, bubblewrap && "bubblewrap", seccomp && "seccomp"];
  const list = names.filter(Boolean).join(" and ");
  if (!isFullyConfined(mechanisms)) {
    const gap = isFileSystemConfined(mechanisms) ? "use the network" : "read this user's files";
    return `${list ? `only ${list}` : "none"}, so a decoder can ${gap}. ${explainMissingSandbox(settings).reason}`;
  }
  const exceptions = [
    !isFullyConfined(selectMechanisms(settings, "office")) && "LibreOffice (a snap)",
    !isFullyConfined(selectMechanisms(settings, "browser")) && "Chromium (a snap)",
    settings.formats.length > 0 && "your own formats",
  ].filter(Boolean);
  return `${list}, for every decoder${exceptions.length > 0 ? ` except ${exceptions.join(" and ")}` : ""}`;
}

function explainMissingSandbox(settings: EngineSettings, workerType: WorkerType = "general") {
  if (!canConfine) return { reason: "Sandboxes are only available on Linux." };
  if (workerType !== "general" && isFullyConfined(selectMechanisms(settings)))
    return { reason: `${listPrograms(settings, workerType)} is a snap, which cannot run in them.` };
  if (!canStartConfined) return { reason: "On Deno, the sandbox needs Landlock ABI 8 (Linux 7.0)." };
  const cause = !loadLibc()
    ? "The optional package koffi does not load, or the processor is not x64 or arm64"
    : `The kernel or the container does not allow ${selectMechanisms(settings).landlock ? "seccomp" : "Landlock"}`;
  if (findProgram("bwrap", settings))
    return {
      reason: `${cause}, and bubblewrap cannot start here, usually because user namespaces are forbidden.`,
    };
  const install = getInstallCommand("bwrap");
  return { reason: `${cause}, and bubblewrap is not installed. Install it with: ${install}.`, install };
}

function listPrograms(settings: EngineSettings, workerType: WorkerType): string[] {
  return requirementsByType[workerType].programs.flatMap((name) => findProgram(name, settings) ?? []);
}

/** LibreOffice and Chromium load files from beside their program. A wrapper script's directory may be a home directory. */
function findApplicationDirectory(program: string): string[] {
  if (findOfficeServices(program)) return [dirname(dirname(program))];
  return existsSync(join(program, "../icudtl.dat")) ? [dirname(program)] : [];
}
