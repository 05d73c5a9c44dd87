// npm run bench -- [DIR] [URL] [--only NAME,NAME]
// Benchmarks the built package against its baselines on the files in DIR, or on generated files. With URL, benchmarks
// the server at that URL, which must be serving DIR.
import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { cpus, tmpdir, totalmem } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { collectInputs } from "./inputs.mjs";
import { resolveRepoPath } from "./measure.mjs";

// Node reads these certificates at startup, which would add a constant to every process and distort the ratios.
delete process.env.NODE_EXTRA_CA_CERTS;

const { values, positionals } = parseArgs({ allowPositionals: true, options: { only: { type: "string" } } });
const url = positionals.find((argument) => /^https?:/.test(argument));
const inputDirectory = positionals.find((argument) => argument !== url);
const sectionNames = readdirSync(resolveRepoPath("bench/sections")).map((file) => file.replace(".mjs", ""));
const selectedSections =
  values.only?.split(",") ?? sectionNames.filter((name) => (name === "running-server") === Boolean(url));
for (const name of selectedSections) {
  if (!sectionNames.includes(name))
    throw new Error(`Unknown section "${name}" in --only: expected one of ${sectionNames.join(", ")}.`);
}
if (url && !inputDirectory)
  throw new Error(`Missing DIR: expected the directory that the server at ${url} serves.`);

const tempRoot = mkdtempSync(join(tmpdir(), "ps-bench-"));
process.on("exit", () => rmSync(tempRoot, { recursive: true, force: true, maxRetries: 5 }));
process.on("SIGINT", () => process.exit(130));
const createTempDirectory = () => mkdtempSync(join(tempRoot, "work-"));
const source = inputDirectory && resolve(process.env.INIT_CWD ?? ".", inputDirectory);
let inputs;

const machine = `${cpus().length} cores of ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}`;
console.log(machine);
mkdirSync(resolveRepoPath("bench/results"), { recursive: true });
for (const name of selectedSections) {
  const tables = [];
  const section = await import(`./sections/${name}.mjs`);
  await section.default({
    url,
    source,
    /** Creates an empty directory that is removed on exit. */
    createTempDirectory,
    /** Returns `{ root, byKind }`: a private copy of the input files, which sections may modify. */
    getInputs: () => {
      inputs ??= collectInputs(source, createTempDirectory());
      return inputs;
    },
    /** Prints `rows`, each an object that maps column titles to values. */
    printTable(title, rows) {
      tables.push({ title, rows });
      console.log(`\n### ${title}\n\n${formatMarkdownTable(rows)}`);
    },
  });
  writeFileSync(resolveRepoPath(`bench/results/${name}.json`), JSON.stringify({ machine, tables }, null, 2));
}

function formatMarkdownTable(rows) {
  const columns = [...new Set(rows.flatMap(Object.keys))];
  const formatCell = (value) => {
    if (typeof value !== "number") return value ?? "";
    return (value >= 100 ? Math.round(value) : Number(value.toPrecision(3))).toLocaleString("en");
  };
  const lines = [
    columns,
    columns.map(() => "---"),
    ...rows.map((row) => columns.map((column) => formatCell(row[column]))),
  ];
  return lines.map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}
