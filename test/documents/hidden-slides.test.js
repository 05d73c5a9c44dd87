import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { inspect, thumbnail } from "../../dist/index.js";
import { createTempDirectory, writeFiles } from "../support/files.js";
import { GREEN, measureColorFraction, RED } from "../support/images.js";
import { createVdx, createVisioRectangle, createVsdx } from "./make-imports.js";
import { convertWithLibreOffice, createPptx } from "./make-office.js";
import { createSofficeWithoutKit, MAGENTA } from "./support.js";

const decks = {
  "some.pptx": createPptx([MAGENTA, MAGENTA, RED, MAGENTA, GREEN], { hidden: [0, 1, 3] }),
  "all.pptx": createPptx([MAGENTA, MAGENTA], { hidden: [0, 1] }),
};
const root = createTempDirectory(decks);

beforeAll(async () => {
  const profile = createTempDirectory();
  for (const extension of ["ppt", "odp", "fodp"])
    writeFiles(root, await convertWithLibreOffice(extension, decks, profile));
});

describe.each(["pptx", "ppt", "odp", "fodp"])("hidden slides in %s", (extension) => {
  test.each([
    ["LibreOfficeKit", {}],
    ["PDF export", { sandbox: "off", programs: { soffice: createSofficeWithoutKit() } }],
  ])("thumbnail and inspect skip them with %s", async (_, options) => {
    const path = join(root, `some.${extension}`);
    for (const [index, color] of [RED, GREEN].entries()) {
      const { data } = await thumbnail(path, { ...options, page: index + 1 });
      expect(await measureColorFraction(data, color)).toBeGreaterThan(0.9);
    }
    await expect(thumbnail(path, { ...options, page: 3 })).rejects.toMatchObject({ code: "not-found" });
    expect((await inspect(path, options)).pages).toBe(2);
  });

  test("thumbnail rejects a deck that has no visible slide", async () => {
    const path = join(root, `all.${extension}`);
    for (const page of [1, 2])
      await expect(thumbnail(path, { page })).rejects.toMatchObject({ code: "unsupported" });
    expect((await inspect(path)).pages).toBeUndefined();
  });
});

test.each(["vsdx", "vdx"])(
  "thumbnail and inspect skip the hidden pages of a %s drawing",
  async (extension) => {
    const pages = [MAGENTA, RED].map((color) => createVisioRectangle(extension, color));
    const createDrawing = (hidden) => ({ vsdx: createVsdx, vdx: createVdx })[extension](pages, { hidden });
    const directory = createTempDirectory({
      [`some.${extension}`]: createDrawing([0]),
      [`all.${extension}`]: createDrawing([0, 1]),
    });
    const path = join(directory, `some.${extension}`);
    expect(await measureColorFraction((await thumbnail(path)).data, RED)).toBeGreaterThan(0.4);
    expect((await inspect(path)).pages).toBe(1);
    await expect(thumbnail(join(directory, `all.${extension}`))).rejects.toMatchObject({
      code: "unsupported",
    });
  },
);
