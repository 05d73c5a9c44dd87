// Checks the documentation's tables and links, and the import graph, against the source.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { expect, test } from "vitest";
import { formatBytes } from "../../src/common/units.ts";
import { defaultSettings, resolveSettings } from "../../src/config/settings.ts";
import { programs } from "../../src/engines/programs.ts";
import { builtInFormats } from "../../src/formats/table.ts";
import { repoRoot } from "../support/files.js";

const readProjectFile = (path) => readFileSync(join(repoRoot, path), "utf8");

/** Returns the rows of the table whose first heading is `title`, as cells without their backticks. */
function readTableRows(page, title) {
  const table = readProjectFile(page)
    .split("\n\n")
    .find((block) => block.startsWith(`| ${title} |`));
  return table
    .trim()
    .split("\n")
    .slice(2)
    .map((row) =>
      row
        .split("|")
        .slice(1, -1)
        .map((cell) => cell.replaceAll("`", "").trim()),
    );
}

test("the formats table matches builtInFormats", () => {
  const rows = readTableRows("docs/formats.md", "Name");
  expect(rows.map(([name]) => name).sort()).toEqual(builtInFormats.map(({ name }) => name).sort());
  for (const [name, , engine, ...limits] of rows) {
    const format = builtInFormats.find((candidate) => candidate.name === name);
    const renditions = { image: "ladder", video: "video" }[format.renditions] ?? "";
    expect(limits, name).toEqual([
      Number.isFinite(format.maxBytes) ? formatBytes(format.maxBytes) : "any",
      `${format.deadlineMs / 1000} s`,
      renditions,
    ]);
    for (const program of format.programs ?? []) expect(engine, name).toContain(programs[program].label);
  }
});

test("the settings table matches defaultSettings", () => {
  const documented = {};
  for (const [path, value] of readTableRows("docs/command-line.md", "Setting").filter(([, value]) => value)) {
    const [section, key] = path.split(".");
    documented[section] = key ? { ...documented[section], [key]: JSON.parse(value) } : JSON.parse(value);
  }
  expect(resolveSettings(documented)).toEqual(defaultSettings);
  const listKeys = (settings) =>
    Object.entries(settings)
      .map(([name, value]) => [name, Object.keys(value).length && Object.keys(value).sort()])
      .sort();
  expect(listKeys(documented)).toEqual(listKeys(defaultSettings));
  const example = JSON.parse(/^```json\n(.*?)^```/ms.exec(readProjectFile("docs/command-line.md"))[1]);
  expect(resolveSettings(example).cache.diskBytes).toBe(4 * 1024 ** 3);
});

/** Maps each module's path under src/ to those that it imports, including type-only and dynamic imports. */
function readImportGraph() {
  const modules = readdirSync(join(repoRoot, "src"), { recursive: true }).filter((path) =>
    /\.tsx?$/.test(path),
  );
  const listImports = (path) =>
    [...readProjectFile(`src/${path}`).matchAll(/(?:from |import\(?) ?"(\.[^"]+)"/g)].map(([, specifier]) =>
      join(dirname(path), specifier),
    );
  return new Map(modules.map((path) => [path, listImports(path)]));
}

/** Returns one cycle, as `a -> b -> a`, for each back edge of a depth-first search of `graph`. */
function findCycles(graph) {
  const visited = new Set();
  const visitModule = (path, ancestors) => {
    if (ancestors.includes(path)) return [[...ancestors.slice(ancestors.indexOf(path)), path].join(" -> ")];
    if (visited.has(path)) return [];
    visited.add(path);
    return (graph.get(path) ?? []).flatMap((imported) => visitModule(imported, [...ancestors, path]));
  };
  return [...graph.keys()].flatMap((path) => visitModule(path, []));
}

test("each directory of src/ imports only the earlier directories that its row lists", () => {
  const graph = readImportGraph();
  const rows = readTableRows("docs/architecture.md", "`src/`");
  const directories = rows.map(([directory]) => directory);
  const getDirectory = (path) => path.split("/")[0];
  const actualDirectories = [...graph.keys()].filter((path) => path.includes("/")).map(getDirectory);
  expect(new Set(directories)).toEqual(new Set(actualDirectories));
  for (const [index, [directory, , allowedImports]] of rows.entries()) {
    const imported = [...graph]
      .filter(([path]) => getDirectory(path) === directory)
      .flatMap(([, imports]) => imports.map(getDirectory))
      .filter((name) => name !== directory);
    const containsImported = expect.arrayContaining([...new Set(imported)]);
    expect(allowedImports.split(", "), directory).toEqual(containsImported);
    expect(directories.slice(0, index), directory).toEqual(containsImported);
  }
});

test("findCycles reports a cycle, and not a shared dependency", () => {
  const graph = new Map(Object.entries({ a: ["b", "c"], b: ["d"], c: ["d", "e"], e: ["a"] }));
  expect(findCycles(graph)).toEqual(["a -> c -> e -> a"]);
});

test("src/ has no import cycle, not even of types", () => {
  expect(findCycles(readImportGraph())).toEqual([]);
});

test("every relative link and anchor resolves", () => {
  const pages = [
    "README.md",
    "CHANGELOG.md",
    ...readdirSync(join(repoRoot, "docs"))
      .filter((name) => name.endsWith(".md"))
      .map((name) => `docs/${name}`),
  ];
  for (const page of pages) {
    for (const [link, path, anchor] of readProjectFile(page)
      .replace(/^```.*?^```/gms, "")
      .matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g)) {
      const target = path ? relative(repoRoot, join(repoRoot, dirname(page), path)) : page;
      expect(existsSync(join(repoRoot, target)), `${page}: ${link}`).toBe(true);
      if (!anchor) continue;
      const anchors = readProjectFile(target)
        .match(/^#+ .*/gm)
        .map((heading) =>
          heading
            .toLowerCase()
            .replace(/^#+ |[^\w -]/g, "")
            .replaceAll(" ", "-"),
        );
      expect(anchors, `${page}: ${link}`).toContain(anchor);
    }
  }
});
