import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { resolveSettings } from "../../src/config/settings.ts";
import { findProgram } from "../../src/engines/programs.ts";
import { createTempDirectory } from "../support/files.js";
import { onWindows } from "./support.js";

test.runIf(onWindows)(
  "findProgram finds converters in their default Windows install directories, but never in the working directory",
  () => {
    const expectedPaths = {
      soffice: "all/LibreOffice/program/soffice.com",
      chromium: "x86/Microsoft/Edge/Application/msedge.exe",
      ffmpeg: "own/Microsoft/WinGet/Links/ffmpeg.exe",
      ffprobe: "on path/ffprobe.exe",
    };
    const ignoredPaths = ["pdftoppm.exe", "on path/pdftoppm.cmd", "all/LibreOffice/program/soffice.exe"];
    const baseDirectory = createTempDirectory(
      Object.fromEntries([...Object.values(expectedPaths), ...ignoredPaths].map((path) => [path, ""])),
    );
    const directoriesByVariable = { ProgramFiles: "all", "ProgramFiles(x86)": "x86", LOCALAPPDATA: "own" };
    for (const [name, directory] of Object.entries(directoriesByVariable))
      vi.stubEnv(name, join(baseDirectory, directory));
    vi.stubEnv("PATH", `.;"${join(baseDirectory, "on path")}"`);
    const originalCwd = process.cwd();
    process.chdir(baseDirectory);
    onTestFinished(() => {
      process.chdir(originalCwd);
      vi.unstubAllEnvs();
    });
    const findLowercasePath = (name) => findProgram(name, resolveSettings({}))?.toLowerCase();
    for (const [name, path] of Object.entries(expectedPaths))
      expect(findLowercasePath(name)).toBe(join(baseDirectory, path).toLowerCase());
    expect(findLowercasePath("pdftoppm")).toBeUndefined();
  },
);
