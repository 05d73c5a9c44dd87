// Runs the documented recipe in a production build of the current Next.js release.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { locateThumbnail, openPage, readDisplayedImage } from "../browse/browser.js";
import { readRecipes } from "../docs/recipe-files.js";
import { createTempDirectory, repoRoot } from "../support/files.js";
import { createQuadrantImage, expectQuadrants } from "../support/images.js";
import { env, packBuild, runCommand } from "./support.js";

const NEXT_CLI = "node_modules/next/dist/bin/next";
const ROUTE_FILE = "app/files/[[...route]]/route.js";

test("next start serves the recipe's browse page with thumbnails", { timeout: 600_000 }, async () => {
  const recipes = readRecipes();
  const project = createTempDirectory({
    "package.json": '{"type": "module"}',
    "next.config.mjs": recipes["next.config.mjs"],
    [ROUTE_FILE]: recipes[ROUTE_FILE],
    "files/a.png": await createQuadrantImage(900, 600).png().toBuffer(),
  });
  await runCommand(
    project,
    "npm",
    "install",
    "--prefer-offline",
    "next",
    "react",
    "react-dom",
    await packBuild(),
  );
  await runCommand(project, process.execPath, NEXT_CLI, "build");
  const server = spawn(process.execPath, [NEXT_CLI, "start", "--hostname", "127.0.0.1", "--port", "0"], {
    cwd: project,
    env: { ...env, XDG_CACHE_HOME: createTempDirectory() },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(server, "exit");
  onTestFinished(async () => {
    server.kill("SIGKILL");
    await exited;
  });
  let output = "";
  server.stdout.on("data", (chunk) => {
    output += chunk;
  });
  await expect.poll(() => output).toContain("Ready");
  const [origin] = /http:\/\/127\.0\.0\.1:\d+/.exec(output);

  const script = await (await fetch(`${origin}/files/assets/app.js`)).text();
  expect(script).toBe(readFileSync(join(repoRoot, "dist/browse/app.js"), "utf8"));
  const page = await openPage(`${origin}/files`);
  await expectQuadrants(await readDisplayedImage(locateThumbnail(page, "a.png", "ready")));
  const response = await fetch(`${origin}/files/api/thumbnail?path=a.png&wait=30000`);
  await expectQuadrants(Buffer.from(await response.arrayBuffer()));
});
