import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { startServer } from "../support/built.js";
import { createTempDirectory, repoRoot } from "../support/files.js";
import {
  BLUE,
  createQuadrantImage,
  createSolidImage,
  decodePixels,
  expectColor,
  expectQuadrants,
} from "../support/images.js";
import {
  countLiveObjectUrls,
  locateThumbnail,
  openPage,
  readDisplayedImage,
  waitForUnexpectedRequests,
} from "./browser.js";
import { respondJson, startProxy, TOKEN } from "./proxy.js";

const photoFiles = Array.from({ length: 30 }, (_, index) => `${index}.png`);
const htmlFiles = Array.from({ length: 8 }, (_, index) => `${index}.html`);
let root;
let server;

beforeAll(async () => {
  const photo = await createQuadrantImage(900, 600).png().toBuffer();
  root = createTempDirectory({
    ...Object.fromEntries(photoFiles.map((name) => [name, photo])),
    ...Object.fromEntries(htmlFiles.map((name) => [name, `<!doctype html><h1>${name}</h1>`])),
    "a&b #1+50%.png": await createSolidImage(BLUE).png().toBuffer(),
    "notes.txt": "Some notes\n",
    "junk.bin": Buffer.alloc(600, Buffer.from([0, 1, 2, 250])),
  });
  server = await startServer(root);
});

/** Opens an empty page with the client, and adds one element for each of `paths`, `rowHeight` pixels high. */
async function openThumbnailPage(proxy, paths, { rowHeight = 20, loader, ...options } = {}) {
  const page = await openPage(`${proxy.url}/empty`, options);
  await page.evaluate(
    ({ paths, rowHeight, loader }) => {
      const { ThumbnailLoader, sharedLoader } = window.client;
      window.loader = loader ? new ThumbnailLoader(loader) : sharedLoader();
      for (const path of paths) {
        const element = Object.assign(document.createElement("proofsheet-thumbnail"), { path });
        if (loader) element.loader = window.loader;
        element.style.cssText = `display: block; height: ${rowHeight}px`;
        document.body.append(element);
      }
    },
    { paths, rowHeight, loader },
  );
  return page;
}

const countThumbnails = (page, state) => page.locator(`proofsheet-thumbnail[state=${state}]`).count();
const respondPending = (response) => respondJson(response, 202, { status: "pending" });

describe("ThumbnailLoader requests", () => {
  test("are sent only for visible elements, and for others once they scroll into view", async () => {
    const proxy = await startProxy(server);
    const page = await openThumbnailPage(proxy, photoFiles, { rowHeight: 300 });
    await expect.poll(() => countThumbnails(page, "ready")).toBe(3);
    await waitForUnexpectedRequests(page);
    expect(new Set(proxy.calls.map(({ path }) => path))).toEqual(new Set(photoFiles.slice(0, 3)));
    await expectQuadrants(await readDisplayedImage(locateThumbnail(page, "0.png")));

    await page.evaluate(() => scrollTo(0, 1e6));
    await expect.poll(() => countThumbnails(page, "ready")).toBe(6);
    expect(new Set(proxy.calls.map(({ path }) => path)).size).toBe(6);
  });

  test("are limited to four at a time", async () => {
    const blockedResponses = [];
    let isBlocking = true;
    const proxy = await startProxy(server, (_, response) => isBlocking && blockedResponses.push(response));
    const page = await openThumbnailPage(proxy, photoFiles);
    await expect.poll(() => blockedResponses.length).toBe(4);
    await waitForUnexpectedRequests(page);
    isBlocking = false;
    blockedResponses.forEach(respondPending);
    await expect.poll(() => countThumbnails(page, "ready")).toBe(photoFiles.length);
    expect(proxy.maxOpenCount).toBe(4);
  });

  test("are retried after a 202, and after a 503 no sooner than Retry-After", async () => {
    const responders = [
      respondPending,
      respondPending,
      (response) => respondJson(response, 503, { code: "busy", message: "Busy." }, { "Retry-After": "2" }),
    ];
    const proxy = await startProxy(server, (_, response) => responders.shift()?.(response));
    const page = await openThumbnailPage(proxy, ["0.png"]);
    await locateThumbnail(page, "0.png", "ready").waitFor();
    expect(proxy.calls[3].receivedAt - proxy.calls[2].receivedAt).toBeGreaterThan(1950);
  });

  test("fail with busy and stop after 30 seconds of 202 responses", async () => {
    const proxy = await startProxy(server, (_, response) => respondPending(response));
    const page = await openThumbnailPage(proxy, [], { before: (page) => page.clock.install() });
    await page.clock.pauseAt(Date.now() + 3_600_000);
    await page.evaluate(() => {
      window.loader.load({ path: "0.png" }).catch((error) => Object.assign(window, { code: error.code }));
    });
    await expect.poll(() => proxy.calls.length).toBeGreaterThan(0);
    await page.clock.runFor(29_900);
    await waitForUnexpectedRequests(page);
    expect(await page.evaluate(() => window.code)).toBeUndefined();
    await page.clock.runFor(200);
    await expect.poll(() => page.evaluate(() => window.code)).toBe("busy");
    await waitForUnexpectedRequests(page);
    const requestCount = proxy.calls.length;
    await page.clock.runFor(60_000);
    await waitForUnexpectedRequests(page);
    expect(proxy.calls.length).toBe(requestCount);
  });

  test("do not time out on 503 responses while other thumbnails still load", async () => {
    const { ThumbnailLoader } = await import("../../dist/client.js");
    vi.useFakeTimers();
    onTestFinished(() => vi.useRealTimers());
    const createImageResponse = () => new Response("picture", { headers: { "Content-Type": "image/webp" } });
    const loader = new ThumbnailLoader({
      fetch: async (url) =>
        url.includes("turned-away")
          ? Response.json({ code: "busy", message: "Full." }, { status: 503 })
          : createImageResponse(),
    });
    const onFailure = vi.fn();
    loader.load({ path: "turned-away" }).catch(onFailure);
    for (const path of photoFiles.slice(0, 3)) {
      await vi.advanceTimersByTimeAsync(20_000);
      await loader.load({ path });
    }
    expect(onFailure).not.toHaveBeenCalled();
    await vi.advanceTimersByTimeAsync(35_000);
    expect(onFailure).toHaveBeenCalledWith(expect.objectContaining({ code: "busy" }));
  });

  test("are aborted after budgetMs if the server never responds", async () => {
    const proxy = await startProxy(server, () => true);
    const page = await openThumbnailPage(proxy, ["0.png"], { loader: { budgetMs: 300 } });
    await locateThumbnail(page, "0.png", "failed").waitFor();
    await expect.poll(() => proxy.calls.some(({ open }) => open)).toBe(false);
  });

  test("for slow documents do not block the elements after them", async () => {
    const chromium = join(createTempDirectory({ chromium: "#!/bin/sh\nexec sleep 600\n" }), "chromium");
    chmodSync(chromium, 0o755);
    const hangingServer = await startServer(root, {
      settings: { programs: { chromium }, limits: { deadlineMs: { html: 600_000 } } },
    });
    let maxLongPollCount = 0;
    const proxy = await startProxy(hangingServer, () => {
      maxLongPollCount = Math.max(
        maxLongPollCount,
        proxy.calls.filter(({ open, wait, slowWait = wait }) => open && slowWait > 200).length,
      );
    });
    const page = await openThumbnailPage(proxy, [...htmlFiles, ...photoFiles.slice(0, 12)], {
      loader: { budgetMs: 600_000 },
    });
    await expect.poll(() => countThumbnails(page, "ready")).toBe(12);
    expect(await countThumbnails(page, "loading")).toBe(htmlFiles.length);
    expect(maxLongPollCount).toBeLessThanOrEqual(2);
    hangingServer.child.kill("SIGKILL");
  });

  test("are aborted when the element leaves the viewport, and resent when it returns", async () => {
    let isBlocking = true;
    const proxy = await startProxy(server, ({ path }) => isBlocking && path === "0.png");
    const page = await openThumbnailPage(proxy, photoFiles, { rowHeight: 900 });
    await expect.poll(() => proxy.getCallsForPath("0.png")[0]?.open).toBe(true);
    await page.evaluate(() => scrollTo(0, 5000));
    await expect.poll(() => proxy.getCallsForPath("0.png")[0].open).toBe(false);
    isBlocking = false;
    await page.evaluate(() => scrollTo(0, 0));
    await locateThumbnail(page, "0.png", "ready").waitFor();
  });

  test("are shared by elements with one path, and continue when one element is removed", async () => {
    let blockedResponse;
    const proxy = await startProxy(server, (_, response) => {
      blockedResponse ??= response;
      return blockedResponse === response;
    });
    const page = await openThumbnailPage(proxy, ["0.png", "0.png"]);
    await expect.poll(() => proxy.calls.length).toBe(1);
    await page.evaluate(() => document.querySelector("proofsheet-thumbnail").remove());
    await waitForUnexpectedRequests(page);
    expect(proxy.calls).toMatchObject([{ open: true }]);
    respondPending(blockedResponse);
    await locateThumbnail(page, "0.png", "ready").waitFor();
  });

  test("encode a path that contains URL syntax", async () => {
    const page = await openThumbnailPage(await startProxy(server), ["a&b #1+50%.png"]);
    expectColor(
      (await decodePixels(await readDisplayedImage(page.locator("proofsheet-thumbnail")))).at(0.5, 0.5),
      BLUE,
    );
  });

  test("include the loader's headers option, or use its fetch option", async () => {
    const proxy = await startProxy(await startServer(root, { args: ["--token", TOKEN] }));
    const page = await openPage(`${proxy.url}/empty`);
    const outcomes = await page.evaluate(
      async (headers) => {
        const loadWithOptions = (options) =>
          new window.client.ThumbnailLoader(options).load({ path: "0.png" }).then(
            ({ blob }) => blob.type,
            ({ code }) => code,
          );
        return [
          await loadWithOptions({}),
          await loadWithOptions({ headers }),
          await loadWithOptions({ fetch: (url, init) => fetch(url, { ...init, headers }) }),
        ];
      },
      { Authorization: `Bearer ${TOKEN}` },
    );
    expect(outcomes).toEqual(["unauthorized", "image/webp", "image/webp"]);
  });
});

describe("<proofsheet-thumbnail>", () => {
  test("revokes its object URL when removed, but not when moved", async () => {
    const proxy = await startProxy(server);
    const page = await openThumbnailPage(proxy, photoFiles.slice(0, 5));
    await expect.poll(() => countThumbnails(page, "ready")).toBe(5);
    const listObjectUrls = () => page.evaluate(() => [...window.liveUrls]);
    const urlsBefore = await listObjectUrls();
    await page.evaluate(() => document.body.append(document.querySelector("proofsheet-thumbnail")));
    expect(await listObjectUrls()).toEqual(urlsBefore);
    expect(urlsBefore).toHaveLength(5);
    await page.evaluate(() => document.body.replaceChildren());
    expect(await countLiveObjectUrls(page)).toBe(0);
  });

  test("clears its image when its path changes", async () => {
    const page = await openThumbnailPage(await startProxy(server, ({ path }) => path === "1.png"), ["0.png"]);
    await locateThumbnail(page, "0.png", "ready").evaluate((element) =>
      element.setAttribute("path", "1.png"),
    );
    await locateThumbnail(page, "1.png", "loading").waitFor();
    expect(await page.locator("img").count()).toBe(0);
    expect(await countLiveObjectUrls(page)).toBe(0);
  });

  test("keeps its icon on failure, and shows the error on hover or focus", async () => {
    const page = await openThumbnailPage(await startProxy(server), ["junk.bin"], { rowHeight: 120 });
    const element = locateThumbnail(page, "junk.bin", "failed");
    const reason = element.locator("[part=reason]");
    const getOpacity = () => reason.evaluate((node) => getComputedStyle(node).opacity);
    expect(await reason.textContent()).toBe((await server.thumbnail("junk.bin")).error.message);
    expect(await element.locator("[part=icon]").textContent()).toBe("BIN");
    expect(await element.evaluate(({ error }) => error.code)).toBe("unsupported");
    await page.mouse.move(600, 600);
    await expect.poll(getOpacity).toBe("0");
    await element.hover();
    await expect.poll(getOpacity).toBe("1");
    await page.mouse.move(600, 600);
    await expect.poll(getOpacity).toBe("0");
    await page.keyboard.press("Tab");
    await expect.poll(getOpacity).toBe("1");
  });

  test("fails with bad-response for an HTML sign-in page", async () => {
    const proxy = await startProxy(server, (_, response) =>
      response.writeHead(200, { "Content-Type": "text/html" }).end("Sign in"),
    );
    const page = await openThumbnailPage(proxy, ["0.png"]);
    expect(await locateThumbnail(page, "0.png", "failed").evaluate(({ error }) => error.code)).toBe(
      "bad-response",
    );
  });

  test("retries a failure within a session only for a new version or after refresh()", async () => {
    let shouldFail = true;
    const proxy = await startProxy(
      server,
      (_, response) => shouldFail && respondJson(response, 422, { code: "corrupt", message: "Damaged." }),
    );
    const page = await openThumbnailPage(proxy, ["0.png"]);
    const failedElement = locateThumbnail(page, "0.png", "failed");
    await failedElement.evaluate((element) => element.setAttribute("session", "one"));
    await expect.poll(() => proxy.calls.length).toBe(2);
    proxy.calls.shift();
    await failedElement.evaluate((element) => {
      element.replaceWith(
        Object.assign(document.createElement(element.localName), {
          path: "0.png",
          theme: "dark",
          session: "one",
        }),
      );
      window.loader.recheck();
    });
    await failedElement.waitFor();
    await waitForUnexpectedRequests(page);
    expect(proxy.calls).toHaveLength(1);

    await failedElement.evaluate((element) => element.setAttribute("version", "2"));
    await expect.poll(() => proxy.calls.length).toBe(2);
    await failedElement.waitFor();
    shouldFail = false;
    await page.evaluate(() => window.loader.refresh());
    await locateThumbnail(page, "0.png", "ready").waitFor();
    expect(proxy.calls.slice(0, 3).map(({ refresh }) => refresh)).toEqual([undefined, undefined, "1"]);
  });

  test("follows the device pixel ratio and the system color scheme", async () => {
    const page = await openThumbnailPage(await startProxy(server), ["0.png", "notes.txt"], {
      rowHeight: 200,
      deviceScaleFactor: 2,
    });
    expect(await decodePixels(await readDisplayedImage(locateThumbnail(page, "0.png")))).toMatchObject({
      width: 720,
      height: 480,
    });
    const measureBrightness = async () =>
      (await decodePixels(await readDisplayedImage(locateThumbnail(page, "notes.txt")))).at(0.9, 0.9)[1];
    expect(await measureBrightness()).toBeGreaterThan(200);
    await page.emulateMedia({ colorScheme: "dark" });
    await expect.poll(measureBrightness).toBeLessThan(80);
  });

  test("applies properties that were set before it was upgraded", async () => {
    const proxy = await startProxy(server);
    const page = await openThumbnailPage(proxy, []);
    await page.evaluate(() => {
      // An element of another document is upgraded only once it is adopted.
      const element = document.implementation.createHTMLDocument().createElement("proofsheet-thumbnail");
      document.body.append(Object.assign(element, { path: "0.png" }));
    });
    await locateThumbnail(page, "0.png", "ready").waitFor();
    expect(await page.getByRole("img", { name: "0.png" }).count()).toBe(1);
  });
});

describe("the client in Node", () => {
  test("is one file without imports, and loads a thumbnail", async () => {
    expect(readFileSync(join(repoRoot, "dist/client.js"), "utf8")).not.toMatch(/\bimport\b|\brequire\(/);
    const { ThumbnailLoader } = await import("../../dist/client.js");
    const { blob } = await new ThumbnailLoader({ baseUrl: server.url }).load({ path: "0.png" });
    await expectQuadrants(Buffer.from(await blob.arrayBuffer()));
  });

  test("throws for an unknown or invalid option", async () => {
    const { ThumbnailLoader } = await import("../../dist/client.js");
    expect(() => new ThumbnailLoader({ slot: 2 })).toThrow('no option "slot"');
    expect(() => new ThumbnailLoader({ slots: 0 })).toThrow("positive integer");
  });
});

test("<proofsheet-thumbnail> and ThumbnailLoader send every image option", async () => {
  const proxy = await startProxy(server);
  const page = await openThumbnailPage(proxy, []);
  const imageOptions = {
    width: "100",
    height: "40",
    fit: "contain",
    position: "top",
    type: "png",
    quality: "70",
    background: "#1e3cdc",
    page: "1",
    time: "0",
    dpr: "2.5",
  };
  const setProperties = (properties) =>
    page.evaluate((properties) => {
      window.element ??= document.body.appendChild(document.createElement("proofsheet-thumbnail"));
      Object.assign(window.element, properties);
    }, properties);
  await setProperties({ path: "0.png", session: "ann", ...imageOptions });
  const element = locateThumbnail(page, "0.png", "ready");
  const pixels = await decodePixels(await readDisplayedImage(element));
  expect(proxy.calls[0]).toMatchObject(imageOptions);
  expect([pixels.width, pixels.height]).toEqual([250, 100]);
  expectColor(pixels.at(0.05, 0.1), BLUE);
  expect(await element.boundingBox()).toMatchObject({ width: 100, height: 40 });

  // A failure for one set of options does not affect another.
  for (const invalidOptions of [{ page: 2 }, { dpr: 5 }]) {
    await setProperties(invalidOptions);
    await locateThumbnail(page, "0.png", "failed").waitFor();
    await setProperties(imageOptions);
    await element.waitFor();
  }
  await setProperties({ width: null });
  await expect.poll(() => element.boundingBox()).toMatchObject({ width: 60, height: 40 });
  const type = await page.evaluate(
    async () => (await window.loader.load({ path: "1.png", width: 50, type: "jpeg" })).blob.type,
  );
  expect(type).toBe("image/jpeg");
});
