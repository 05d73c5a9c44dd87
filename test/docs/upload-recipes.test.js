// Runs the upload recipes of docs/recipes.md verbatim.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { startServer } from "../support/built.js";
import { createTempDirectory, getSamplePath, repoRoot } from "../support/files.js";
import { expectQuadrants } from "../support/images.js";

const recipes = readFileSync(join(repoRoot, "docs/recipes.md"), "utf8");
const getCodeUnderHeading = (heading) =>
  new RegExp(`^## ${heading}\n.*?^\`\`\`\\w+\n(.*?)^\`\`\``, "ms").exec(recipes)[1];

test.each(["Express", "Fastify"])(
  "the %s upload recipe responds with a thumbnail of the uploaded file",
  async (framework) => {
    const directory = createTempDirectory({ "app.mjs": getCodeUnderHeading(`An upload in ${framework}`) });
    mkdirSync(join(directory, "node_modules"));
    symlinkSync(repoRoot, join(directory, "node_modules/proofsheet"));
    for (const name of ["express", "multer", "fastify", "@fastify"])
      symlinkSync(join(repoRoot, "node_modules", name), join(directory, "node_modules", name));
    const script = `
    import { app } from "./app.mjs";
    await app.ready?.();
    const server = (app.server ?? app).listen(0, "127.0.0.1", () => console.log(server.address().port));`;
    const child = execFile(process.execPath, ["--input-type=module", "-e", script], { cwd: directory });
    onTestFinished(() => child.kill());
    const [port] = await Promise.race([once(child.stdout, "data"), once(child.stderr, "data")]);
    const uploadFile = (name, ...parts) => {
      const body = new FormData();
      body.set("file", new File(parts, name));
      return fetch(`http://127.0.0.1:${port.trim()}/attachments`, { method: "POST", body });
    };

    expect(await (await uploadFile("zeros.bin", Buffer.alloc(8e6))).json()).toMatchObject({
      code: "unsupported",
    });
    expect((await uploadFile("long.txt", "A line of text.\n".repeat(500_000))).status).toBe(200);
    const imageResponse = await uploadFile(
      "a.jpg",
      readFileSync(getSamplePath("photo.jpg")),
      Buffer.alloc(2e6),
    );
    expect(imageResponse.headers.get("content-type")).toBe("image/webp");
    await expectQuadrants(Buffer.from(await imageResponse.arrayBuffer()));
  },
);

test("the curl upload recipe returns a thumbnail and metadata", async () => {
  const cwd = createTempDirectory();
  for (const name of ["photo.heic", "prices.csv"]) cpSync(getSamplePath(name), join(cwd, name));
  const server = await startServer(cwd, { args: ["--routes", "upload"] });
  const script = getCodeUnderHeading("An upload with curl").replaceAll("http://127.0.0.1:4700", server.url);
  const { stdout } = await promisify(execFile)("sh", ["-ec", script], {
    cwd,
    env: { PATH: process.env.PATH },
  });
  await expectQuadrants(join(cwd, "photo.jpg"));
  expect(JSON.parse(stdout)).toMatchObject({ format: "table", mime: "text/csv" });
  await server.stop();
});
