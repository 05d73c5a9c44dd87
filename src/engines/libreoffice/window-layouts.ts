import { existsSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";

const buildWidget = (type: string, id: string, ...children: string[]) =>
  `<object class="Gtk${type}" id="${id}">${children.map((child) => `<child>${child}</child>`).join("")}</object>`;

/** The widgets that each window's code looks up by name. They are never displayed. */
const stubLayouts: Record<string, string> = {
  "scalc/ui/inputbar.ui": buildWidget(
    "Box",
    "InputBar",
    buildWidget("Button", "up"),
    buildWidget("Button", "down"),
    buildWidget(
      "Box",
      "background",
      buildWidget("ScrolledWindow", "scrolledwindow", buildWidget("DrawingArea", "sc_input_window")),
    ),
  ),
  "simpress/ui/tabviewbar.ui": buildWidget("Box", "TabViewBar", buildWidget("Notebook", "tabcontrol")),
};
const MODULES_PATH = "share/config/soffice.cfg/modules";

/**
 * Debian's "nogui" packages lack a few window layouts without which the kit opens no spreadsheet or presentation.
 * Creates an overlay of the installation with stubs for them, and returns the environment that selects it.
 */
export function installWindowLayoutStubs(program: string, directory: string): Record<string, string> {
  const base = dirname(program);
  const overlayDirectory = join(directory, "installation");
  const hasModulePath = (path: string) => existsSync(join(base, MODULES_PATH, path));
  const missing = Object.entries(stubLayouts).filter(
    ([file]) => hasModulePath(file.replace(/\/.*/, "")) && !hasModulePath(file),
  );
  if (missing.length === 0) return {};
  const paths = missing.map(([file]) => join(MODULES_PATH, file).split("/"));
  createSymlinkTree(base, overlayDirectory, paths);
  for (const [file, layout] of missing) {
    const xml = `<?xml version="1.0"?><interface>${layout}</interface>`;
    writeFileSync(join(overlayDirectory, MODULES_PATH, file), xml);
  }
  return { BRAND_BASE_DIR: pathToFileURL(overlayDirectory).href };
}

/**
 * Symlinks every entry of `from` into `to`, except that the ancestors of `files` become real directories. Each of
 * `files` is a list of path segments.
 */
function createSymlinkTree(from: string, to: string, files: string[][]): void {
  mkdirSync(to);
  const directories = new Set(
    files.filter((segments) => segments.length > 1).map(([name]) => name as string),
  );
  for (const name of existsSync(from) ? readdirSync(from) : []) {
    if (!directories.has(name)) symlinkSync(join(from, name), join(to, name));
  }
  for (const name of directories) {
    const childPaths = files.filter(([first]) => first === name).map((names) => names.slice(1));
    createSymlinkTree(join(from, name), join(to, name), childPaths);
  }
}
