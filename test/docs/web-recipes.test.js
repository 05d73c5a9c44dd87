// Tests the React and Python recipes from the documentation, and the custom element in JSX.
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import express from "express";
import { beforeAll, describe, expect, test } from "vitest";
import { signUrl } from "../../dist/index.js";
import { locateThumbnail, openPage, readDisplayedImage } from "../browse/browser.js";
import { startServer } from "../support/built.js";
import { createTempDirectory, repoRoot, writeFiles } from "../support/files.js";
import { createQuadrantImage, expectQuadrants } from "../support/images.js";
import { createHtmlHandler, createTestService, serveListener } from "../support/mounted.js";
import { readRecipes } from "./recipe-files.js";

const readRepoFile = (path) => readFileSync(join(repoRoot, path), "utf8");
const recipes = readRecipes();
const tsc = join(repoRoot, "node_modules/.bin/tsc");
const SPECIAL_CHARACTER_PATH = "trip/é & (1)+*~.png";
const packageDirectory = createTempDirectory();
let root;

beforeAll(async () => {
  const photo = await createQuadrantImage(900, 600).png().toBuffer();
  root = createTempDirectory({ "a.png": photo, [SPECIAL_CHARACTER_PATH]: photo });
  // A copy, so that its types resolve only the packages of the project it is installed in.
  cpSync(join(repoRoot, "package.json"), join(packageDirectory, "package.json"));
  cpSync(join(repoRoot, "dist/client.js"), join(packageDirectory, "dist/client.js"));
  const flags = [
    "--declaration",
    "--emitDeclarationOnly",
    "--noCheck",
    "--outDir",
    join(packageDirectory, "dist/types"),
  ];
  execFileSync(tsc, flags, { cwd: repoRoot });
});

/**
 * Creates a project with `files`. `packages` maps each package name to its directory in the repository's node_modules.
 */
function createProject(files, packages) {
  const project = createTempDirectory({ "package.json": '{"type": "module"}', ...files });
  mkdirSync(join(project, "node_modules/@types"), { recursive: true });
  cpSync(packageDirectory, join(project, "node_modules/proofsheet"), { recursive: true });
  for (const [name, directory] of Object.entries(packages))
    symlinkSync(join(repoRoot, "node_modules", directory), join(project, "node_modules", name));
  return project;
}

function expectNoTypeErrors(project, jsxImportSource) {
  const compilerOptions = {
    strict: true,
    noEmit: true,
    module: "preserve",
    target: "es2022",
    types: [],
    jsx: "react-jsx",
    jsxImportSource,
  };
  writeFiles(project, { "tsconfig.json": JSON.stringify({ compilerOptions, include: ["*.ts", "*.tsx"] }) });
  expect(spawnSync(tsc, { cwd: project, encoding: "utf8" })).toMatchObject({ stdout: "", status: 0 });
}

// test/package/next.test.js runs the Next.js recipe in Next.js itself.
test("service.fetch returns an uncompressed body to a request that accepts gzip", async () => {
  const service = await createTestService(root);
  const headers = { "accept-encoding": "gzip" };
  const response = await service.fetch(new Request("http://localhost/assets/app.js", { headers }));
  expect(response.headers.get("content-encoding")).toBeNull();
  expect(await response.text()).toBe(readRepoFile("dist/browse/app.js"));
});

test("the server accepts a URL signed by the Python recipe, and the signature in docs/http.md matches signUrl", async () => {
  const env = { PROOFSHEET_SECRET: "sécret" };
  const server = await startServer(root, { env });
  const script = `${recipes["thumbnails.py"]}
import sys
print(thumbnail_url(sys.argv[1], sys.argv[2], width=300, height=200, type="jpeg", background="#fff"))`;
  const url = execFileSync("python3", ["-c", script, server.url, SPECIAL_CHARACTER_PATH], {
    env: { ...env, PATH: `/usr/bin:${process.env.PATH}`, PYTHONUTF8: "1" },
  });
  const response = await fetch(`${url}`.trim());
  expect(response.headers.get("content-type")).toBe("image/jpeg");
  await expectQuadrants(Buffer.from(await response.arrayBuffer()));
  const example = signUrl("/api/thumbnail?path=a+b.jpg&expires=2000000000", { secret: "example" });
  expect(readRepoFile("docs/http.md")).toContain(example.split("signature=")[1]);
});

const REACT_MAIN = `
  import { createRoot } from "react-dom/client";
  const root = createRoot(document.querySelector("main"));
  const draw = (node) => root.render(node);`;
const PREACT_MAIN = `
  import { render } from "preact";
  const draw = (node) => render(node, document.querySelector("main"));`;

describe.each([
  ["React 18", { react: "react-18", "react-dom": "react-dom-18", "@types/react": "@types/react-18" }],
  ["React 19", { react: "react", "react-dom": "react-dom", "@types/react": "@types/react" }],
  ["Preact", { preact: "preact" }],
])("%s", (_name, packages) => {
  const framework = packages.react ? "react" : "preact";

  test("type-checks the element's JSX attributes", () => {
    const usageSource = `
      import type { ThumbnailElement } from "proofsheet/client";
      import { createRef } from "${framework}";
      export const all = [
        <proofsheet-thumbnail key="a" ref={createRef<ThumbnailElement>()} path="a" dpr={1.5} page="2" style={{ margin: 0 }}
          onthumbnail-error={(event) => event.detail.code} />,
        // @ts-expect-error
        <proofsheet-thumbnail path="a" fit="stretch" />,
        // @ts-expect-error
        <proofsheet-thumbnail width={1} />,
      ];`;
    expectNoTypeErrors(
      createProject({ "attachment.tsx": recipes["attachment.tsx"], "uses.tsx": usageSource }, packages),
      framework,
    );
  });

  test("renders the recipe's image and updates it when props change", async () => {
    const main = `${packages.react ? REACT_MAIN : PREACT_MAIN}
      import { Attachment } from "./attachment.tsx";
      window.show = (open) => draw(<Attachment path="a.png" open={open} />);
      window.show(false);`;
    const { outputFiles } = await build({
      absWorkingDir: createProject(
        { "attachment.tsx": recipes["attachment.tsx"], "main.jsx": main },
        packages,
      ),
      entryPoints: ["main.jsx"],
      // React's own imports must resolve to the same version.
      alias: packages.react && { react: "react" },
      bundle: true,
      write: false,
      jsx: "automatic",
      jsxImportSource: framework,
      logLevel: "error",
    });
    const app = express()
      .use("/files", (await createTestService(root)).listener)
      .get("/main.js", (_request, response) => response.type("js").send(outputFiles[0].text))
      .get("/", createHtmlHandler('<main></main><script src="main.js"></script>'));
    const page = await openPage(await serveListener(app));
    const element = locateThumbnail(page, "a.png", "ready");
    const getDisplayedSize = () =>
      element.locator("img").evaluate((image) => `${image.naturalWidth}x${image.naturalHeight}`);
    await expectQuadrants(await readDisplayedImage(element));
    expect(await element.boundingBox()).toMatchObject({ width: 96, height: 96 });
    expect([await getDisplayedSize(), page.getApiQueries("preview")]).toEqual(["96x96", []]);
    for (const [open, size] of [
      [true, "900x600"],
      [false, "96x96"],
      [true, "900x600"],
      [undefined, "96x96"],
    ]) {
      await page.evaluate((open) => window.show(open), open);
      await expect.poll(getDisplayedSize).toBe(size);
    }
  });
});

test("the client's types compile without React or Preact", () => {
  const usageSource = `import "proofsheet/client"; export const on: boolean = document.createElement("proofsheet-thumbnail").preview;`;
  expectNoTypeErrors(createProject({ "use.ts": usageSource }, {}));
});
