import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { ProofsheetError } from "../common/errors.ts";
import type { EngineSettings, ProgramName } from "../config/settings.ts";
import { findSnapTarget, getMacApplicationPaths, isSnapStub } from "../platform/launchers.ts";
import { getPackageInstallCommand, type Packages } from "../platform/packages.ts";
import { getConfinement, isFileSystemConfined } from "../platform/sandbox/confine.ts";
import { findExecutable, findExecutables, getWindowsSystemProgramPaths } from "../platform/system.ts";

interface Program extends Packages {
  label: string;
  /** The files that need it, if most files of its format do not. */
  onlyFor?: string;
  /** Names on the PATH or absolute paths, best first. */
  candidates: string[];
  /** Its Windows install directories, relative to Program Files or the per-user programs directory. */
  windowsDirectories?: string[];
  /** Arguments with which it exits with 0 without an input file. */
  healthCheckArguments?: string[];
  /** Whether the executable at `path` should be used only if no other is installed. */
  isFallback?(path: string): boolean;
}

const CHROME_DEB = "google-chrome-stable_current_amd64.deb";
const FFMPEG = {
  label: "FFmpeg",
  healthCheckArguments: ["-version"],
  apt: "ffmpeg",
  brew: "ffmpeg",
  winget: "Gyan.FFmpeg",
};

export const programs: Record<ProgramName, Program> = {
  ffmpeg: { ...FFMPEG, candidates: ["ffmpeg"] },
  ffprobe: { ...FFMPEG, candidates: ["ffprobe"] },
  pdftoppm: {
    label: "Poppler",
    onlyFor: "PDFs that do not embed their non-Latin fonts",
    candidates: ["pdftoppm"],
    healthCheckArguments: ["-v"],
    apt: "poppler-utils poppler-data",
    pacman: "poppler poppler-data",
    zypper: "poppler-tools poppler-data",
    brew: "poppler",
    winget: "oschwartz10612.Poppler",
  },
  dcraw_emu: {
    label: "LibRaw",
    onlyFor: "RAW files whose preview is missing or small",
    candidates: ["dcraw_emu"],
    healthCheckArguments: ["-w"],
    apt: "libraw-bin",
    dnf: "LibRaw-samples",
    pacman: "libraw",
    apk: "libraw-tools",
    zypper: "libraw-tools",
    brew: "libraw",
    onWindows: "start https://www.libraw.org/download",
  },
  soffice: {
    label: "LibreOffice",
    candidates: ["soffice", "libreoffice", ...getMacApplicationPaths("LibreOffice", "soffice")],
    // Homebrew's wrapper hides the component registry, without which legacy formats are rejected.
    isFallback: (path) => !findOfficeServices(path),
    windowsDirectories: ["LibreOffice/program"],
    apt: "libreoffice-writer libreoffice-calc libreoffice-impress",
    pacman: "libreoffice-still",
    brew: "--cask libreoffice",
    winget: "TheDocumentFoundation.LibreOffice",
  },
  chromium: {
    label: "Chromium",
    candidates: [
      ...["chromium-headless-shell", "chrome-headless-shell"],
      ...["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"],
      ...["Chromium", "Google Chrome"].flatMap((application) => getMacApplicationPaths(application)),
      ...["chrome", "msedge"],
    ],
    windowsDirectories: ["Google/Chrome/Application", "Chromium/Application", "Microsoft/Edge/Application"],
    // A snap is slow to start, and does not run in a container or for most services' users.
    isFallback: (path) => findSnapTarget(path) !== undefined,
    apt: "chromium-headless-shell",
    onUbuntu:
      process.arch === "x64"
        ? `curl -O https://dl.google.com/linux/direct/${CHROME_DEB} && sudo apt-get install ./${CHROME_DEB}`
        : "sudo snap install chromium",
    dnf: "chromium",
    pacman: "chromium",
    apk: "chromium",
    zypper: "chromium",
    brew: "--cask google-chrome",
    winget: "Google.Chrome",
  },
  bsdtar: {
    label: "bsdtar",
    onlyFor: "tar, 7z and RAR archives",
    // Windows ships it as tar. Any other tar on the PATH may be GNU tar.
    candidates: ["bsdtar", ...getWindowsSystemProgramPaths("tar")],
    healthCheckArguments: ["--version"],
    apt: "libarchive-tools",
    dnf: "bsdtar",
    pacman: "libarchive",
    zypper: "bsdtar",
    brew: "libarchive",
    onWindows: "sfc /scannow",
  },
  bwrap: { label: "bubblewrap", candidates: ["bwrap"], apt: "bubblewrap" },
};

/** Returns the program's real path, or `undefined` if it is not installed. Spawns nothing. */
export function findProgram(name: ProgramName, settings: EngineSettings): string | undefined {
  const configuredPath = settings.programs[name];
  const { candidates, windowsDirectories, isFallback } = programs[name];
  if (configuredPath) return findExecutable([configuredPath], windowsDirectories);
  let fallback: string | undefined;
  for (const path of findExecutables(candidates, windowsDirectories)) {
    if (!isFallback?.(path)) return path;
    if (!isSnapStub(path)) fallback ??= path;
  }
  return fallback;
}

/** Finds LibreOffice's component registry. Returns `undefined` if `soffice` is a wrapper script. */
export function findOfficeServices(soffice: string): string | undefined {
  return ["..", "../../Resources"]
    .map((directory) => join(soffice, directory, "services/services.rdb"))
    .find(existsSync);
}

export function requireProgram(name: ProgramName, settings: EngineSettings): string {
  const path = findProgram(name, settings);
  if (path) return path;
  const install = getInstallCommand(name);
  const message = `${programs[name].label} is not installed. Install it with: ${install}`;
  throw new ProofsheetError("converter-missing", message, { install });
}

/** Creates the error for a program that is installed, but fails for any input. */
export function createBrokenProgramError(name: ProgramName, detail?: string): ProofsheetError {
  const install = getPackageInstallCommand(programs[name], { shouldReinstall: true });
  const hint = isFileSystemConfined(getConfinement())
    ? " If it loads files from outside the system's directories, add those to sandboxPaths."
    : "";
  const message = `${programs[name].label} is installed but does not start.${hint} Install it again with: ${install}`;
  return new ProofsheetError("converter-missing", message, { install, detail });
}

export function getInstallCommand(name: ProgramName): string {
  return getPackageInstallCommand(programs[name]);
}

export function listMissingConverters(settings: EngineSettings): { label: string; install: string }[] {
  return (["ffmpeg", "pdftoppm", "dcraw_emu", "bsdtar", "soffice", "chromium"] as const)
    .filter((name) => !findProgram(name, settings))
    .map((name) => {
      const { label, onlyFor } = programs[name];
      return { label: onlyFor ? `${label} (only for ${onlyFor})` : label, install: getInstallCommand(name) };
    });
}

/** Changes when the program is installed, upgraded or removed. Querying its real version would require spawning it. */
export function getProgramVersion(name: ProgramName, settings: EngineSettings): string {
  const path = findProgram(name, settings);
  const stats = path && statSync(path, { throwIfNoEntry: false });
  return stats ? `${path}:${stats.size}:${stats.mtimeMs}` : "missing";
}
