import { mkdir, mkdtemp, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { shadowProgramsOnPath } from "../../platform/environment.ts";
import type { EngineContext } from "../context.ts";
import type { Installation } from "./installation.ts";
import { buildRegistryModifications } from "./settings.ts";

export interface OfficeProfile {
  directory: string;
  url: string;
  env: Record<string, string>;
}

/** The UNO components that are removed from services.rdb, with or without a sandbox. */
const disabledComponents = [
  // Network and database access.
  /(WebDAV|FTP|CMIS|GIO|Gvfs)\w*(Provider|Manager)|\.sdbcx?\..*Driver|LanguageTool/i,
  // These open any URL in a document: the SVG reader follows image links, ignoring every setting.
  /XSvgParser|\.media\.Manager|IFrameObject|SystemShellExecute/,
  // This runs five GnuPG programs to verify a signature that is never displayed.
  /SEInitializer_Gpg/,
  // Menus and toolbars are never displayed.
  /framework\.(MenuBar|StatusBar|ToolBar|AddonsToolBar)Factory/,
];

/** LibreOffice passes a document's PostScript images to whichever of these is on its PATH. */
const POSTSCRIPT_CONVERTERS = ["pstoedit", "convert", "magick", "gs"];

/**
 * Returns the directory for LibreOffice's input documents. It is nested so that a package's `../../` stays inside it.
 */
export function getInputDirectory({ tempDir }: EngineContext): string {
  return join(tempDir, "office/input/documents");
}

export async function createProfile(
  { servicesPath }: Installation,
  context: EngineContext,
): Promise<OfficeProfile> {
  const directory = await mkdtemp(join(context.tempDir, "libreoffice-"));
  const env: Record<string, string> = {
    HOME: directory,
    TMPDIR: directory,
    SAL_DISABLE_OPENCL: "1",
    // LibreOffice aborts if it cannot list the system-wide extensions, which may be outside the sandbox.
    UNO_SHARED_PACKAGES_CACHE: pathToFileURL(join(directory, "extensions")).href,
    ...(await shadowProgramsOnPath(POSTSCRIPT_CONVERTERS, directory)),
  };
  await mkdir(join(directory, "user"));
  await writeFile(join(directory, "user/registrymodifications.xcu"), buildRegistryModifications());
  if (servicesPath) {
    const path = join(directory, "services.rdb");
    await writeFile(path, removeDisabledComponents(await readFile(servicesPath, "utf8")));
    env.URE_MORE_SERVICES = pathToFileURL(path).href;
  }
  return { directory, url: pathToFileURL(directory).href, env };
}

function removeDisabledComponents(servicesXml: string): string {
  const implementation =
    /<implementation\s(?:[^>]*\s)?name="([^"]*)"(?:[^>]*\/>|[\s\S]*?<\/implementation>)/g;
  return servicesXml
    .replace(implementation, (element, name) =>
      disabledComponents.some((pattern) => pattern.test(name)) ? "" : element,
    )
    .replace(/<component\s[^>]*>\s*<\/component>/g, "");
}
