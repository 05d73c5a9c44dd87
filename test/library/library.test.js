import { execFile } from "node:child_process";
import { setMaxListeners } from "node:events";
import { readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { createService, ProofsheetError, thumbnail } from "../../dist/index.js";
import { runCli } from "../support/built.js";
import { createTempDirectory, getSamplePath, repoRoot } from "../support/files.js";
import {
  BLUE,
  createSolidImage,
  expectQuadrants,
  GREEN,
  measureColorFraction,
  RED,
} from "../support/images.js";
import { createTrackedTempDirectory } from "../support/processes.js";
import { createStubJobs, stubFormats } from "../support/stubs.js";

test("ProofsheetError is one class across entry points", async () => {
  const site = await import("../../dist/site.js");
  await expect(site.loadAsset(createTempDirectory(), "a.jpg")).rejects.toBeInstanceOf(ProofsheetError);
});

describe("thumbnail()", () => {
  test("opens no file for queued calls", async () => {
    const jobs = createStubJobs();
    const path = join(createTempDirectory({ a: jobs.gated() }), "a");
    const controller = new AbortController();
    setMaxListeners(0, controller.signal);
    const initialFdCount = readdirSync("/proc/self/fd").length;
    const calls = Array.from({ length: 2000 }, () =>
      thumbnail(path, { formats: stubFormats, signal: controller.signal }),
    );
    await expect.poll(jobs.started).toHaveLength(2);
    const openedFdCount = readdirSync("/proc/self/fd").length - initialFdCount;
    controller.abort("enough");
    expect(new Set((await Promise.allSettled(calls)).map(({ reason }) => reason))).toEqual(
      new Set(["enough"]),
    );
    expect(openedFdCount).toBeLessThan(100);
  });

  test("accepts a path or a URL, and follows a symlink passed as the input", async () => {
    const link = join(createTempDirectory(), "link");
    symlinkSync(getSamplePath("photo.jpg"), link);
    for (const path of [link, pathToFileURL(link)]) await expectQuadrants((await thumbnail(path)).data);
  });

  test.each([
    [{ widht: 100 }, "bad-request"],
    [{ theme: "sepia" }, "bad-request"],
    [{ root: createTempDirectory() }, "denied"],
    [{ deny: ["*.jpg"] }, "denied"],
    [{ formats: [join(createTempDirectory({ "f.mjs": "export default {}" }), "f.mjs")] }, "bad-request"],
  ])("rejects the options %j with a ProofsheetError", async (options, code) => {
    const error = await thumbnail(getSamplePath("photo.jpg"), options).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(ProofsheetError);
    expect(error.code).toBe(code);
  });

  test("loads an HTML page's assets only if enabled, in the library and on the command line", async () => {
    const root = createTempDirectory({
      "uploads/1.png": await createSolidImage(RED, 400, 300).png().toBuffer(),
      "uploads/2.html": `<!doctype html><body style="margin:0;background:rgb(${BLUE})"><img src="1.png" style="width:100%">`,
      "pages/2.html": '<!doctype html><img src="../uploads/1.png" style="width:100%">',
    });
    const page = join(root, "uploads/2.html");
    const measureRedFraction = async (path, options) =>
      measureColorFraction((await thumbnail(path, options)).data, RED);
    expect([
      await measureRedFraction(page),
      await measureRedFraction(page, { root }),
      await measureRedFraction(join(root, "pages"), { root }),
    ]).toEqual([0, 0, 0]);
    expect(await measureRedFraction(page, { assets: true })).toBeGreaterThan(0.9);
    await runCli(["thumb", page, "--assets", "-o", join(root, "out.webp")]);
    expect(await measureColorFraction(readFileSync(join(root, "out.webp")), RED)).toBeGreaterThan(0.9);
  });

  test.each(["junk", '{"deny": ["*"]}', '{"port": 1}'])(
    "ignores the adjacent policy file %s without a root",
    async (policy) => {
      const photo = readFileSync(getSamplePath("photo.jpg"));
      const root = createTempDirectory({ "proofsheet.json": policy, "a.jpg": photo, ".b.jpg": photo });
      for (const name of ["a.jpg", ".b.jpg"]) await expectQuadrants((await thumbnail(join(root, name))).data);
      await expect(thumbnail(join(root, "a.jpg"), { root })).rejects.toMatchObject({ code: "denied" });
    },
  );

  test("aborts a running job through signal", async () => {
    const jobs = createStubJobs();
    const controller = new AbortController();
    const thumbnailPromise = thumbnail(join(createTempDirectory({ a: jobs.file({ spin: true }) }), "a"), {
      formats: stubFormats,
      signal: controller.signal,
    });
    await expect.poll(jobs.started).toEqual(["a"]);
    controller.abort(new Error("Enough."));
    await expect(thumbnailPromise).rejects.toThrow("Enough.");
  });

  test("lets the process exit with engines running, leaks nothing, and never loads sharp in it", async () => {
    const temp = createTrackedTempDirectory();
    const program = `
      import { readFileSync } from "node:fs";
      import { thumbnail } from ${JSON.stringify(join(repoRoot, "dist/index.js"))};
      for (const file of process.argv.slice(1)) console.log((await thumbnail(file)).format);
      console.log(/vips|mergedlo/.test(readFileSync("/proc/self/maps", "utf8")));`;
    const args = [
      "--input-type=module",
      "-e",
      program,
      ...["photo.jpg", "page.html", "letter.docx"].map(getSamplePath),
    ];
    const { stdout } = await promisify(execFile)(process.execPath, args, {
      env: { ...process.env, ...temp.env },
    });
    expect(stdout).toBe("jpeg\nhtml\noffice\nfalse\n");
    await temp.expectNoLeaks();
  });
});

describe("a service with authorize", () => {
  let service;
  const fetchAsUser = (user, route) =>
    service.fetch(new Request(`http://app.test/files/${route}`, { headers: { user } }));
  const fetchThumbnail = async (user, path) =>
    Buffer.from(await (await fetchAsUser(user, `api/thumbnail?wait=30000&path=${path}`)).arrayBuffer());

  beforeAll(async () => {
    const root = createTempDirectory({
      "d/open.png": await createSolidImage(GREEN, 400, 300).png().toBuffer(),
      "d/secret.png": await createSolidImage(RED, 400, 300).png().toBuffer(),
      "site/page.html": `<!doctype html><body style="margin:0;background:rgb(${BLUE})"><img src="../d/x/../secret.png" style="width:100%">`,
    });
    symlinkSync("secret.png", join(root, "d/link.png"));
    const authorize = async (request, path) =>
      request.headers.get("user") === "owner" || !path.includes("secret");
    service = await createService({ root, basePath: "/files/", cacheDir: createTempDirectory(), authorize });
  });
  afterAll(() => service.close());

  test("responds only under basePath", async () => {
    expect((await fetchAsUser("guest", "")).headers.get("content-type")).toContain("text/html");
    const withoutSlash = await service.fetch(new Request("http://app.test/files?path=d"));
    expect(await withoutSlash.text()).toContain('"./files/assets/app.js"');
    for (const path of ["/api/list", "/filesapi/list"]) {
      expect((await service.fetch(new Request(`http://app.test${path}`))).status).toBe(404);
    }
  });

  test("authorizes every route, cache hit and symlink target, and hides whether a file exists", async () => {
    expect(await measureColorFraction(await fetchThumbnail("owner", "d/secret.png"), RED)).toBe(1);
    for (const route of ["thumbnail", "preview", "raw", "list", "events"]) {
      for (const path of ["d/secret.png", "d/secret-missing.png"]) {
        expect((await fetchAsUser("guest", `api/${route}?path=${path}`)).status).toBe(403);
      }
    }
    for (const route of ["thumbnail", "raw"])
      expect((await fetchAsUser("guest", `api/${route}?path=d/link.png`)).status).toBe(403);
  });

  test("filters listings and their cursors", async () => {
    const fetchListing = async (user) => (await fetchAsUser(user, "api/list?path=d&limit=1")).json();
    const { entries, next } = await fetchListing("guest");
    expect([entries.map(({ name }) => name), String(Buffer.from(next, "base64url"))]).toEqual([
      ["open.png"],
      "1open.png",
    ]);
    expect((await fetchListing("owner")).entries[0].name).toBe("link.png");
  });

  test.each(["d", "site/page.html", "site"])(
    "authorizes every source file of the thumbnail of %s",
    async (path) => {
      for (const _ of ["generated", "cached"]) {
        expect(await measureColorFraction(await fetchThumbnail("owner", path), RED)).toBeGreaterThan(0.3);
        expect(await measureColorFraction(await fetchThumbnail("guest", path), RED)).toBe(0);
      }
    },
  );

  test("rejects an unknown option", async () => {
    await expect(createService({ root: createTempDirectory(), authorise: () => false })).rejects.toThrow(
      "authorise",
    );
    await expect(service.thumbnail("d", { size: 5 })).rejects.toThrow("size");
  });
});
