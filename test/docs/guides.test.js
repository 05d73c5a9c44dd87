// Runs the server examples of the README and the guides verbatim.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { locateThumbnail, openPage, readDisplayedImage } from "../browse/browser.js";
import { startServer } from "../support/built.js";
import { createTempDirectory, getSamplePath, repoRoot } from "../support/files.js";
import { expectQuadrants } from "../support/images.js";

const photo = readFileSync(getSamplePath("photo.heic"));
const readCodeBlocks = (page, language) =>
  [...readFileSync(join(repoRoot, page), "utf8").matchAll(/^```(\w+)\n(.*?)^```/gms)]
    .filter(([, blockLanguage]) => blockLanguage === language)
    .map(([, , code]) => code);

test.each(["README.md", "docs/browsing.md"])("the serve command in %s serves a directory", async (page) => {
  const command = readCodeBlocks(page, "sh").find((code) => code.startsWith("proofsheet serve"));
  const [root, ...args] = command.trim().split(" ").slice(2);
  const [policy] = readCodeBlocks("docs/browsing.md", "json");
  const cwd = createTempDirectory({
    "files/a.heic": photo,
    "files/a.bak": photo,
    "files/proofsheet.json": policy,
  });
  const server = await startServer(root, { args, cwd });
  expect(await (await server.get("/")).text()).toContain("assets/app.js");
  await expectQuadrants((await server.thumbnail("a.heic")).data);
  expect((await server.thumbnail("a.bak")).error.code).toBe("denied");
  await server.stop();
});

test("the application in docs/previews.md serves only authorized paths", async () => {
  const directory = createTempDirectory({
    "app.mjs": readCodeBlocks("docs/previews.md", "js").find((code) => code.startsWith("// app.mjs")),
    "index.html": `<!doctype html>${readCodeBlocks("docs/previews.md", "html").join("")}`,
    "files/public/photo.heic": photo,
    "files/photo.heic": photo,
  });
  mkdirSync(join(directory, "node_modules"));
  symlinkSync(repoRoot, join(directory, "node_modules/proofsheet"));
  symlinkSync(join(repoRoot, "node_modules/express"), join(directory, "node_modules/express"));
  const script = `
    import { app } from "./app.mjs";
    app.get("/", (_request, response) => response.sendFile("index.html", { root: "." }));
    const server = app.listen(0, "127.0.0.1", () => console.log(server.address().port));`;
  const env = { ...process.env, XDG_CACHE_HOME: createTempDirectory() };
  const child = execFile(process.execPath, ["--input-type=module", "-e", script], { cwd: directory, env });
  onTestFinished(() => child.kill());
  const [port] = await Promise.race([once(child.stdout, "data"), once(child.stderr, "data")]);
  const origin = `http://127.0.0.1:${port.trim()}`;

  const page = await openPage(origin);
  await expectQuadrants(await readDisplayedImage(locateThumbnail(page, "public/photo.heic", "ready")));
  await expectQuadrants(await page.getByAltText("The harbour").screenshot());
  expect((await fetch(`${origin}/files/api/thumbnail?path=photo.heic`)).status).toBe(403);
  expect((await fetch(`${origin}/files/api/raw?path=public/photo.heic`)).status).toBe(404);
});
