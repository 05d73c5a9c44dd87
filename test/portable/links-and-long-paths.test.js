// Wine can neither create a link nor resolve a long path, so these tests are separate from those that run under it.
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTempDirectory } from "../support/files.js";
import { createSolidImage, measureColorFraction, RED } from "../support/images.js";
import "./support.js";

const { thumbnail } = await import("../../dist/index.js");
const red = await createSolidImage(RED).tiff().toBuffer();

test("thumbnail follows a link to a directory in the root, and denies links to external or denied directories", async () => {
  const baseDirectory = createTempDirectory({
    "root/open/a.tif": red,
    "root/private/a.tif": red,
    "outside/a.tif": red,
  });
  const options = { root: join(baseDirectory, "root"), deny: ["private"] };
  // A junction is the link type that an unprivileged Windows user can create.
  for (const [name, target] of Object.entries({ in: "root/open", denied: "root/private", out: "outside" }))
    symlinkSync(join(baseDirectory, target), join(options.root, name), "junction");
  expect(await measureColorFraction((await thumbnail("in/a.tif", options)).data, RED)).toBe(1);
  for (const path of ["denied/a.tif", "denied/missing.tif", "out/a.tif", "out/missing.tif"])
    await expect(thumbnail(path, options), path).rejects.toMatchObject({ code: "denied" });
});

test("an engine opens a file whose path is longer than 260 characters", async () => {
  const path = `${"folder-with-a-long-name/".repeat(12)}a.tif`;
  expect(
    await measureColorFraction((await thumbnail(join(createTempDirectory({ [path]: red }), path))).data, RED),
  ).toBe(1);
});
