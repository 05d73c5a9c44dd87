import { writeFile } from "node:fs/promises";
import { delimiter, isAbsolute, join } from "node:path";
import { writeFontConfig } from "./fonts.ts";
import { getWindowsRoot, isWindows } from "./system.ts";

const INHERITED_VARIABLES = isWindows
  ? /^(PATH|LANG|TZ|FONTCONFIG_\w+|PANGOCAIRO_BACKEND|ProgramFiles(\(x86\))?|ProgramData|(LOCAL)?APPDATA)$/i
  : /^(PATH|HOME|LANG|LC_\w+|TZ|XDG_(CACHE|CONFIG|DATA)_HOME|FONTCONFIG_\w+|(DY)?LD_LIBRARY_PATH|PROOFSHEET_(PORTABLE|LANDLOCK_ABI))$/;

/** A converter's PATH, except on Windows. */
const CONVERTER_PATH = "/usr/bin:/bin";

/** The environment variable that sets the temporary directory. */
export const TEMP_VARIABLE = isWindows ? "TEMP" : "TMPDIR";

/**
 * Returns the variables that a child needs to find programs and fonts, and no secret. On Windows, Node adds the system
 * variables.
 */
export function buildChildEnvironment(tempDir: string): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(([name]) => INHERITED_VARIABLES.test(name));
  return { ...Object.fromEntries(inherited), ...getTempVariables(tempDir) };
}

export function buildConverterEnvironment(tempDir: string): NodeJS.ProcessEnv {
  const { ProgramFiles, ProgramData, APPDATA, LOCALAPPDATA } = process.env;
  const systemVariables = isWindows
    ? { PATH: join(getWindowsRoot(), "System32"), ProgramFiles, ProgramData, APPDATA, LOCALAPPDATA }
    : { PATH: CONVERTER_PATH, LANG: "C.UTF-8" };
  return {
    ...systemVariables,
    HOME: tempDir,
    ...getTempVariables(tempDir),
    FONTCONFIG_FILE: writeFontConfig(tempDir),
    LD_LIBRARY_PATH: getLibraryPaths("LD_LIBRARY_PATH").join(delimiter) || undefined,
    DYLD_LIBRARY_PATH: getLibraryPaths("DYLD_LIBRARY_PATH").join(delimiter) || undefined,
  };
}

/**
 * Writes stubs that fail into `directory` for the programs `names`, and returns a PATH in which they shadow the
 * system's. On Windows, a converter's PATH has no user-installed programs.
 */
export async function shadowProgramsOnPath(names: string[], directory: string): Promise<{ PATH?: string }> {
  if (isWindows) return {};
  for (const name of names) await writeFile(join(directory, name), "#!/bin/sh\nexit 1\n", { mode: 0o755 });
  return { PATH: `${directory}:${CONVERTER_PATH}` };
}

/** An empty or relative entry would load libraries from the converter's working directory. */
export function getLibraryPaths(variable: string): string[] {
  return (process.env[variable] ?? "").split(delimiter).filter(isAbsolute);
}

function getTempVariables(directory: string) {
  return isWindows ? { TEMP: directory, TMP: directory } : { TMPDIR: directory };
}
