// Kindle books and zipped FictionBooks.
import { zipSync } from "fflate";
import { expect, test } from "vitest";
import { inspect, thumbnail } from "../../dist/index.js";
import { renderThumbnail } from "../support/built.js";
import {
  BLUE,
  createQuadrantImage,
  createSolidImage,
  expectQuadrants,
  measureContrast,
  measureDifference,
} from "../support/images.js";
import { createMobi } from "./make-mobi.js";

const cover = await createQuadrantImage(120, 160).jpeg().toBuffer();
const otherImage = await createSolidImage(BLUE).gif().toBuffer();
const [AUTHOR, DESCRIPTION, COVER, THUMBNAIL, TITLE] = [100, 103, 201, 202, 503];

test.each([
  [
    "a MOBI",
    {
      fields: [
        [THUMBNAIL, 0],
        [COVER, 1],
      ],
      images: [otherImage, cover],
    },
  ],
  ["an AZW3 with DRM", { fields: [[COVER, 1]], images: [otherImage, cover], version: 8, drm: 2 }],
  [
    "a book with a placeholder",
    {
      fields: [
        [COVER, 0],
        [THUMBNAIL, 1],
      ],
      images: [Buffer.alloc(4, 0xa0), cover],
    },
  ],
])("%s renders its cover", async (_, book) => {
  const { data, format } = await thumbnail(createMobi(book));
  expect(format).toBe("mobi");
  await expectQuadrants(data);
});

test("a Kindle book without a cover renders its title, in either encoding", async () => {
  const { data } = await renderThumbnail(
    "a.azw",
    createMobi({
      fields: [
        [TITLE, "Café"],
        [COVER, -1],
      ],
      images: [otherImage],
    }),
  );
  const legacyResult = await renderThumbnail(
    "a.prc",
    createMobi({ name: Buffer.from("Café", "latin1"), encoding: 1252 }),
  );
  expect(await measureContrast(data)).toBeGreaterThan(2);
  expect(await measureDifference(data, legacyResult.data)).toBe(0);
});

test("inspect returns a Kindle book's title, authors and description", async () => {
  const fields = [
    [AUTHOR, "Ann"],
    [AUTHOR, "Bob"],
    [DESCRIPTION, "<p>Tides &amp; boats</p>"],
  ];
  const metadata = await inspect(createMobi({ name: "Детство", fields }));
  expect(metadata).toMatchObject({ title: "Детство", author: "Ann, Bob", caption: "Tides & boats" });
});

test("a Kindle book truncated before its cover is rejected as corrupt", async () => {
  const book = createMobi({ fields: [[COVER, 1]], images: [otherImage, cover] });
  await expect(renderThumbnail("a.mobi", book.subarray(0, -cover.length - 5))).rejects.toMatchObject({
    code: "corrupt",
  });
});

const fb2 =
  Buffer.from(`<?xml version="1.0"?><FictionBook><description><title-info><book-title>Tides</book-title>
  <coverpage><image l:href="#c"/></coverpage></title-info></description><body>${"<p>Ebb</p>".repeat(20_000)}</body>
  <binary id="c">${cover.toString("base64")}</binary></FictionBook>`);

test("a zipped FictionBook renders its cover and has its title as metadata", async () => {
  const zip = Buffer.from(
    zipSync({ "__MACOSX/._a.fb2": otherImage, "a.fb2": fb2, "a.txt": Buffer.from("A note") }),
  );
  await expectQuadrants((await renderThumbnail("a.fb2.zip", zip)).data);
  expect(await inspect(zip)).toMatchObject({ format: "fbz", title: "Tides" });
  await expect(renderThumbnail("a.fbz", zip, { limits: { archiveEntryBytes: 9999 } })).rejects.toMatchObject({
    code: "too-large",
  });
});

test("an archive of several FictionBooks is listed", async () => {
  expect((await inspect(zipSync({ "a.fb2": fb2, "b.fb2": fb2 }))).format).toBe("zip");
});
