// Node takes about a millisecond to load a file, so modules that load together at startup share a chunk.
import { resolve, sep } from "node:path";

const resolveSource = (path) => resolve("src", path);

/** Returns a function that maps a module ID to its chunk name, or to `null` if `thumb photo.jpg` does not load it. */
export function createChunkNamer() {
  const closures = new Map();

  return (id, graph) => {
    const getClosure = (root) => {
      if (!closures.has(root)) closures.set(root, collectStaticImports(root, graph));
      return closures.get(root);
    };
    const isLoadedBy = (...roots) => roots.some((root) => getClosure(resolveSource(root)).has(id));
    if (graph.getModuleInfo(id).isEntry) return null;
    if (isLoadedBy("cli/main.ts")) return "launch";
    const isInCommand = isLoadedBy("cli/program.ts", "cli/thumb.ts");
    const isInChild = isLoadedBy(
      "child/main.ts",
      "operations/thumbnail/task.ts",
      "formats/image/jpeg/decoder.ts",
    );
    if (isInCommand && isInChild) return "shared";
    // Importing a chunk evaluates all of it, so sharp and the CLI are kept out of the chunks that the library imports.
    if (isInChild) return getClosure(id).has(resolveSource("engines/sharp.ts")) ? "photos" : "tasks";
    if (!isInCommand) return null;
    return id.startsWith(resolveSource("cli") + sep) || id.includes(`${sep}commander${sep}`)
      ? "program"
      : "thumbnailer";
  };
}

/** Returns the IDs of `root` and its transitive static imports. */
function collectStaticImports(root, graph) {
  if (!graph.getModuleInfo(root)) throw new Error(`The chunk root ${root} is not in the bundle.`);
  const moduleIds = new Set([root]);
  for (const id of moduleIds)
    for (const imported of graph.getModuleInfo(id)?.importedIds ?? []) moduleIds.add(imported);
  return moduleIds;
}
