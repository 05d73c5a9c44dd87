// Builds dist/. The packages that users install stay external. Every other import is bundled, since
// loading one file instead of hundreds is most of the command line's start-up time.
//   --no-types  skips the type declarations
//   --coverage  adds coverage counters to the code that runs in Node
import { execFileSync } from "node:child_process";
import { chmod, cp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { build as buildWithRolldown } from "rolldown";
import { BUILD_HASH_FILE, computeBuildHash } from "./build-hash.mjs";
import { createChunkNamer } from "./chunks.mjs";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const flags = process.argv.slice(2);
// Computed first, so that an edit during the build leaves dist/ stale.
const buildHash = computeBuildHash(".", flags);
const coverage = flags.includes("--coverage") ? await import("./coverage/instrument.mjs") : undefined;
const manifest = JSON.parse(await readFile("package.json", "utf8"));
const browserOptions = {
  format: "esm",
  bundle: true,
  metafile: true,
  sourcemap: true,
  target: "es2022",
  minify: true,
};
const errorsPath = resolve("src/common/errors.ts");

/** Every entry point imports dist/errors.js, so that `instanceof ProofsheetError` holds across them. */
const sharedErrorsPlugin = {
  name: "shared-errors",
  setup: (builder) =>
    builder.onResolve({ filter: /\/errors\.ts$/ }, ({ path, resolveDir }) =>
      resolve(resolveDir, path) === errorsPath ? { path: "./errors.js", external: true } : undefined,
    ),
};

/** These load faster by `require` than by `import`, which scans a package's exports and runs a built-in's lazy getters. */
const REQUIRED_MODULE_PATTERN =
  /^(node:(?!module$).*|cfb|exifreader|iconv-lite|jschardet|jsonc-parser|papaparse|yauzl)$/;
const externalPackages = Object.keys({
  ...manifest.dependencies,
  ...manifest.optionalDependencies,
  ...manifest.peerDependencies,
});

/** For site.js and errors.js, which also run in browsers and so cannot import the coverage runtime. */
const coveragePlugins = coverage ? [coverage.esbuildPlugin] : [];

await rm("dist", { recursive: true, force: true });
const [nodeBuild, ...browserBuilds] = await Promise.all([
  buildForNode({
    index: "src/index.ts",
    eleventy: "src/integrations/eleventy/index.ts",
    cli: "src/cli/main.ts",
    child: "src/child/main.ts",
    "office-kit": "src/engines/libreoffice/kit-main.ts",
    "windows-reaper": "src/platform/windows-reaper.ts",
    "scan-fonts": "src/child/scan-fonts.ts",
    "jxl-thread": "src/engines/jxl/thread.ts",
  }),
  build({ ...browserOptions, entryPoints: { client: "src/web/client/index.ts" }, outdir: "dist" }),
  build({
    ...browserOptions,
    entryPoints: { site: "src/integrations/site/index.ts" },
    outdir: "dist",
    minify: false,
    plugins: [sharedErrorsPlugin, ...coveragePlugins],
  }),
  build({
    ...browserOptions,
    entryPoints: { errors: errorsPath },
    outdir: "dist",
    minify: false,
    plugins: coveragePlugins,
  }),
  build({
    ...browserOptions,
    entryPoints: {
      index: "src/web/browse/index.html",
      icon: "src/web/browse/icon.svg",
      app: "src/web/browse/main.tsx",
      style: "src/web/browse/styles/index.css",
    },
    outdir: "dist/browse",
    splitting: true,
    define: { KINDS: JSON.stringify(await listExtensionKinds()) },
    loader: { ".html": "copy", ".svg": "copy" },
  }),
]);
await chmod("dist/cli.js", 0o755);
await writeLicenses([
  ...nodeBuild.output.flatMap(({ moduleIds = [] }) =>
    moduleIds.map((id) => relative(".", id).replaceAll(sep, "/")),
  ),
  ...browserBuilds.flatMap(({ metafile }) => Object.keys(metafile.inputs)),
]);
if (!flags.includes("--no-types")) {
  execFileSync(
    process.execPath,
    ["node_modules/typescript/bin/tsc", "--declaration", "--emitDeclarationOnly", "--noCheck"],
    {
      stdio: "inherit",
    },
  );
  // Node can require() the package, but TypeScript's node16 mode lets CommonJS import only CommonJS types.
  await cp("dist/types", "dist/types-cjs", { recursive: true });
  await writeFile("dist/types-cjs/package.json", '{ "type": "commonjs" }\n');
}
await writeFile(BUILD_HASH_FILE, buildHash);

/** Builds the Node entry points in `input` with Rolldown, since esbuild cannot be told which modules share a chunk. */
function buildForNode(input) {
  const externalsPlugin = {
    name: "externals",
    resolveId(id, importer, { kind }) {
      if (id.endsWith("/errors.ts") && resolve(importer, "..", id) === errorsPath)
        return { id: "./errors.js", external: true };
      if (REQUIRED_MODULE_PATTERN.test(id) && kind !== "require-call") return `\0required:${id}`;
      return externalPackages.some((name) => `${id}/`.startsWith(`${name}/`)) ? { id, external: true } : null;
    },
    load: (id) =>
      id.startsWith("\0required:") ? `module.exports = require("${id.slice("\0required:".length)}");` : null,
  };
  const coveragePlugin = coverage && {
    name: "coverage",
    transform: (source, id) =>
      coverage.isInstrumented(id) ? { code: coverage.instrumentSource(source, id).code, map: null } : null,
  };
  return buildWithRolldown({
    input,
    platform: "node",
    transform: { target: "node20.19" },
    plugins: [externalsPlugin, coveragePlugin],
    makeAbsoluteExternalsRelative: false,
    preserveEntrySignatures: "allow-extension",
    output: {
      dir: "dist",
      sourcemap: true,
      comments: false,
      codeSplitting: {
        groups: [{ name: createChunkNamer(), debugName: "start-up" }],
        includeDependenciesRecursively: false,
      },
    },
  });
}

/** Evaluates the format table without its decoders, so that the browse page gets its data and none of its code. */
async function listExtensionKinds() {
  const setup = ({ onResolve }) =>
    onResolve({ filter: /./ }, ({ kind }) => (kind === "dynamic-import" ? { external: true } : undefined));
  const { outputFiles } = await build({
    entryPoints: ["src/formats/table.ts"],
    platform: "node",
    format: "esm",
    bundle: true,
    write: false,
    plugins: [{ name: "no-decoders", setup }],
  });
  const table = await import(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`);
  return [...table.typesByExtension].map(([extension, { kind }]) => [extension, kind]);
}

async function writeLicenses(inputs) {
  const directories = new Set(inputs.map((input) => /.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0]));
  const sections = [];
  for (const directory of [...directories].filter(Boolean).sort()) {
    const { name, version, license } = JSON.parse(await readFile(`${directory}/package.json`, "utf8"));
    const file = (await readdir(directory)).find((entry) => /^licen[cs]e/i.test(entry));
    sections.push(`${name} ${version} (${license})\n\n${file ? await readFile(`${directory}/${file}`) : ""}`);
  }
  await writeFile("dist/THIRD-PARTY-LICENSES.txt", sections.join(`\n${"-".repeat(80)}\n`));
}
