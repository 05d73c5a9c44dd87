import { execFileSync } from "node:child_process";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { listAlbums, listAssets, picture } from "../../dist/site.js";
import { getSamplePath, writeFiles } from "../support/files.js";
import { createSolidImage, RED } from "../support/images.js";
import { createPhotos, createTrees } from "../sync/trees.js";

const createDatedJpeg = (DateTimeOriginal, OffsetTimeOriginal) =>
  createSolidImage(RED)
    .withExif({ IFD2: { DateTimeOriginal, ...(OffsetTimeOriginal && { OffsetTimeOriginal }) } })
    .jpeg()
    .toBuffer();
const getBaseNames = (items) => items.map(({ path }) => path.split("/").at(-1));

let trees;
beforeAll(async () => {
  trees = createTrees({
    ...(await createPhotos(
      "top.jpg",
      "shots/IMG_1.JPG",
      "shots/IMG_2.jpg",
      "shots/IMG_10.jpg",
      "years/local/0.jpg",
    )),
    "shots/IMG_2.dng": readFileSync(getSamplePath("photo.dng")),
    "shots/IMG_2.png": readFileSync(getSamplePath("picture.png")),
    "shots/IMG_3.dng": readFileSync(getSamplePath("photo.dng")),
    "years/local/a.jpg": await createDatedJpeg("2024:05:01 14:05:00", "+09:00"),
    "years/local/b.jpg": await createDatedJpeg("2024:05:01 14:00:00"),
    "years/flight/a.jpg": await createDatedJpeg("2024:05:01 09:00:00", "-07:00"),
    "years/flight/b.jpg": await createDatedJpeg("2024:05:01 17:00:00", "+09:00"),
  });
  for (const [name, seconds] of [
    ["IMG_1.mov", 3],
    ["IMG_10.mov", 20],
  ])
    execFileSync("ffmpeg", [
      "-v",
      "error",
      "-f",
      "lavfi",
      "-i",
      `testsrc=s=64x48:r=2:d=${seconds}`,
      join(trees.originals, "shots", name),
    ]);
  expect(
    await trees.sync({ keep: ["date"], types: ["jpeg", "webp", "avif"], widths: [40], full: false }),
  ).toMatchObject({ failed: 0 });
  writeFiles(trees.derived, { "years/manifest.json": '{"name": "A web app"}' });
  const partialDirectory = join(trees.derived, "shots/b.jpg.proofsheet-new-00000000-1-00000000.partial");
  cpSync(join(trees.derived, "top.jpg"), partialDirectory, { recursive: true });
});

test("listAssets sorts by name, and groups a Live Photo or a RAW and its JPEG as one item", async () => {
  const items = await listAssets(trees.derived, "shots/", { baseUrl: "/m" });
  expect(getBaseNames(items)).toEqual([
    "IMG_1.JPG",
    "IMG_2.jpg",
    "IMG_2.png",
    "IMG_3.dng",
    "IMG_10.jpg",
    "IMG_10.mov",
  ]);
  expect(items[0].live).toMatchObject({ path: "shots/IMG_1.mov", baseUrl: "/m" });
  expect(items[1].raw.path).toBe("shots/IMG_2.dng");
  expect(getBaseNames(await listAssets(trees.derived))).toEqual(["top.jpg"]);
  expect(await listAlbums(trees.derived)).toEqual(["", "shots", "years/flight", "years/local"]);
});

test("listAssets sorts by date, across time zones if every photo has an offset", async () => {
  const listByDate = async (directory) =>
    getBaseNames(await listAssets(trees.derived, directory, { sort: "taken" }));
  expect(await listByDate("years/local")).toEqual(["b.jpg", "a.jpg", "0.jpg"]);
  expect(await listByDate("years/flight")).toEqual(["b.jpg", "a.jpg"]);
});

test("picture() has a source for each type, and uses the JPEG for its img", async () => {
  const [asset] = await listAssets(trees.derived);
  expect(picture(asset, { sizes: "50vw" }).match(/image\/\w+" sizes="50vw"| src="[^?]+/g)).toEqual([
    ...["avif", "webp", "jpeg"].map((type) => `image/${type}" sizes="50vw"`),
    ' src="/derived/top.jpg/40.jpg',
  ]);
});

test("listAssets rejects an invalid directory or sort order", async () => {
  await expect(listAssets(trees.derived, "nowhere")).rejects.toMatchObject({ code: "not-found" });
  await expect(listAssets(trees.derived, "../originals")).rejects.toMatchObject({ code: "bad-request" });
  await expect(listAssets(trees.derived, "shots", { sort: "date" })).rejects.toThrow('received "date"');
});
