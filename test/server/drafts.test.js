import { readdirSync } from "node:fs";
import sharp from "sharp";
import { beforeAll, describe, expect, test } from "vitest";
import { signUrl } from "../../dist/index.js";
import { createHeif, createIrotBox, encodeGrid, encodeItem, withProperties } from "../heif/make-heif.js";
import { startServer } from "../support/built.js";
import { createTempDirectory } from "../support/files.js";
import { createQuadrantImage, decodePixels, expectQuadrants, measureDifference } from "../support/images.js";
import { createTrackedTempDirectory } from "../support/processes.js";

const SECRET = "a-secret-that-is-long-enough-for-this-test";
const ACCEPT_DRAFT = { headers: { "x-thumbnail-draft": "1" } };
let root;
let server;

beforeAll(async () => {
  const [main, preview] = await Promise.all([
    encodeGrid(createQuadrantImage(768, 512)),
    encodeItem(createQuadrantImage(192, 128)),
  ]);
  const heic = createHeif(main, { thmb: [preview] });
  root = createTempDirectory({
    "photo.heic": heic,
    "two-previews.heic": createHeif(await encodeGrid(createQuadrantImage(1152, 768)), {
      thmb: [await encodeItem(createQuadrantImage(960, 640)), preview],
    }),
    "turned.heic": createHeif(withProperties(main, createIrotBox(1)), {
      thmb: [withProperties(preview, createIrotBox(1))],
    }),

    "stale.heic": createHeif(withProperties(main, createIrotBox(2)), { thmb: [preview] }),

    "alone.heic": heic,
    "shared.heic": heic,
    "album/a.heic": heic,
  });
  server = await startServer(root);
});

describe("a draft", () => {
  test.each(["photo.heic", "turned.heic", "two-previews.heic"])(
    "of %s matches the final image in size, orientation and color",
    async (path) => {
      const draft = await server.thumbnail(path, { dpr: 1.4 }, ACCEPT_DRAFT);
      const final = await server.thumbnail(path, { dpr: 1.4 });
      expect([draft.status, final.status]).toEqual([203, 200]);
      expect(await measureDifference(draft.data, final.data)).toBeLessThan(4);
      const { at: getPixel } = await decodePixels(draft.data);
      for (const y of [0, 1]) expect(Math.max(...getPixel(0.25, y).slice(0, 3))).toBeGreaterThan(150);
    },
  );

  test.each(["stale.heic", "album"])(
    "is skipped for %s, whose final image is returned and cached",
    async (path) => {
      expect((await server.thumbnail(path, {}, ACCEPT_DRAFT)).status).toBe(200);
      expect((await server.thumbnail(path)).headers.get("x-thumbnail-cache")).toBe("memory");
    },
  );

  test("is cropped and padded like the final image", async () => {
    const path = "photo.heic";
    for (const fit of ["cover", "contain"]) {
      const query = { width: 300, height: 300, fit, position: "left" };
      const [draft, final] = [
        await server.thumbnail(path, query, ACCEPT_DRAFT),
        await server.thumbnail(path, query),
      ];
      expect(draft.status).toBe(203);
      expect(await measureDifference(draft.data, final.data)).toBeLessThan(4);
    }
  });

  test("is never cached, and is skipped once the final image is cached", async () => {
    const freshServer = await startServer(root);
    const draft = await freshServer.thumbnail("alone.heic", {}, ACCEPT_DRAFT);
    expect([draft.status, draft.headers.get("cache-control"), draft.headers.get("etag")]).toEqual([
      203,
      "no-store",
      null,
    ]);
    await expectQuadrants(draft.data);
    const final = await freshServer.thumbnail("alone.heic");
    expect(final.headers.get("x-thumbnail-cache")).toBe("generated");
    expect((await sharp(final.data).metadata()).format).toBe("webp");
    expect(await freshServer.thumbnail("alone.heic", {}, ACCEPT_DRAFT)).toMatchObject({
      status: 200,
      data: final.data,
    });
    await freshServer.stop();
    expect(readdirSync(`${freshServer.cacheDir}/proofsheet-thumbnails`)).toHaveLength(1);
  });

  test("of a tall image's top region has status 203, and is not cached", async () => {
    const [main, preview] = await Promise.all([
      encodeGrid(createQuadrantImage(512, 2048)),
      encodeItem(createQuadrantImage(64, 256)),
    ]);
    const freshServer = await startServer(
      createTempDirectory({ "tall.heic": createHeif(main, { thmb: [preview] }) }),
    );
    const draft = await freshServer.thumbnail("tall.heic", { dpr: 2 }, ACCEPT_DRAFT);
    const final = await freshServer.thumbnail("tall.heic", { dpr: 2 });
    expect([draft.status, final.headers.get("x-thumbnail-cache")]).toEqual([203, "generated"]);
    expect(await decodePixels(final.data)).toMatchObject({ width: 320, height: 480 });
    expect(await measureDifference(draft.data, final.data)).toBeLessThan(6);
  });

  test("is not sent to a caller that shares its job without accepting drafts", async () => {
    const responses = await Promise.all(
      [ACCEPT_DRAFT, {}, {}].map((init) => server.thumbnail("shared.heic", {}, init)),
    );
    for (const { status, headers } of responses.slice(1))
      expect([status, headers.get("content-type")]).toEqual([200, "image/webp"]);
  });

  test("is skipped for a crop, a screen-sized image or a signed URL", async () => {
    for (const query of [{ crop: "0,0,0.5,0.5" }, { width: 1600 }])
      expect((await server.thumbnail("photo.heic", query, ACCEPT_DRAFT)).status).toBe(200);
    const signingServer = await startServer(root, { settings: { secret: SECRET } });
    const url = signUrl(`${signingServer.url}/api/thumbnail?path=photo.heic`, { secret: SECRET });
    expect((await fetch(url, ACCEPT_DRAFT)).status).toBe(200);
  });
});

test("a server with the page route prespawns children at startup and when the page is opened", async () => {
  const temp = createTrackedTempDirectory();
  const countChildren = () =>
    temp.processes().filter(({ command }) => /node.* \S+child\.js/.test(command)).length;
  const { get } = await startServer(root, { env: temp.env, settings: { idleMs: 1000 } });
  await expect.poll(countChildren).toBeGreaterThan(0);
  await expect.poll(countChildren).toBe(0);
  await get("/");
  await expect.poll(countChildren).toBeGreaterThan(0);
});
