// Ann signs out and Bob signs in without a page load. Ann's images are red, and shared images are blue.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { basename, join } from "node:path";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { createService } from "../../dist/index.js";
import { createTempDirectory } from "../support/files.js";
import { BLUE, createSolidImage, measureColorFraction, RED } from "../support/images.js";
import { locateThumbnail, openPage, readDisplayedImage, waitForUnexpectedRequests } from "./browser.js";
import {
  getCardNames,
  getScrollTop,
  getVisibleThumbnails,
  locateCard,
  scrollGridTo,
  setHidden,
  UNSUPPORTED_BYTES,
} from "./page.js";
import { respondJson } from "./proxy.js";

const APP = `<!doctype html><body><script type="module">
  import { sharedLoader } from "/client.js";
  window.loader = sharedLoader();
  window.add = (fields) =>
    document.body.appendChild(Object.assign(document.createElement("proofsheet-thumbnail"), fields));
  if (location.hash) window.add({ path: location.hash.slice(1) });
</script>`;

let root;
let service;
let server;
let url;
/** The completed thumbnail and preview requests. */
let responses;
/** Called for each API request. It may respond, or delay the request by returning a promise. */
let intercept;

beforeAll(async () => {
  const [red, blue] = await Promise.all(
    [RED, BLUE].map((color) => createSolidImage(color, 600, 400).png().toBuffer()),
  );
  root = createTempDirectory({
    "ann.png": red,
    "both.png": blue,
    "album/ann.png": red,
    "album/both.png": blue,
    "other/ann.bin": UNSUPPORTED_BYTES,
    "pair/1.png": blue,
    "pair/ann.png": red,
    "sound/notes.txt": "text",
    ".hidden/a.png": blue,
    ...Object.fromEntries(Array.from({ length: 200 }, (_, index) => [`many/${index}.png`, blue])),
  });
  execFileSync("ffmpeg", ["-v", "error", "-f", "lavfi", "-i", "sine=d=60", join(root, "sound/ann.wav")]);
  service = await createService({
    root,
    cacheDir: createTempDirectory(),
    authorize: (request, path) => !path.includes("ann") || request.headers.get("cookie") === "user=ann",
  });
  server = createServer(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, url);
    if (pathname === "/plain")
      return response
        .writeHead(200, { "Content-Type": "text/html" })
        .end(`<img src="${searchParams.get("src")}">`);
    if (pathname.startsWith("/app")) return response.writeHead(200, { "Content-Type": "text/html" }).end(APP);
    const call = { route: basename(pathname), path: searchParams.get("path") };
    if (["thumbnail", "preview"].includes(call.route)) {
      const log = responses;
      response.on("finish", () => log.push({ ...call, status: response.statusCode }));
    }
    if (pathname.startsWith("/api/")) await intercept?.(call, response);
    if (!response.headersSent) service.listener(request, response);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  url = `http://127.0.0.1:${server.address().port}`;
});
beforeEach(() => {
  responses = [];
  intercept = undefined;
});
afterAll(() => {
  server.close().closeAllConnections();
  return service.close();
});

const signIn = (page, value) => page.context().addCookies([{ name: "user", value, url }]);
const openAs = (user, urlPath) => openPage(url + urlPath, { before: (page) => signIn(page, user) });
const measureRedFraction = async (page) => measureColorFraction(await page.screenshot(), RED);
const getStatuses = (path, route = "thumbnail") =>
  responses
    .filter((call) => call.path === path && call.route === route && call.status !== 202)
    .map(({ status }) => status);
const addThumbnail = (page, fields) => page.evaluate((fields) => void window.add(fields), fields);
const getErrorCode = (page, path) =>
  locateThumbnail(page, path, "failed").evaluate(({ error }) => error.code);

/** Blocks API requests until the returned function is called. */
function pauseApiRequests() {
  let release;
  const released = new Promise((resolve) => {
    release = resolve;
  });
  intercept = () => released;
  return release;
}

/**
 * Signs in as Bob and runs `action`. Expects none of Ann's pixels, both while API requests are blocked and afterwards.
 */
async function expectNoImageOfAnn(page, action, checkWhileBlocked) {
  await signIn(page, "bob");
  const release = pauseApiRequests();
  await action();
  expect(await measureRedFraction(page)).toBe(0);
  await waitForUnexpectedRequests(page);
  expect(await measureRedFraction(page)).toBe(0);
  await checkWhileBlocked?.();
  release();
  await waitForUnexpectedRequests(page);
  expect(await measureRedFraction(page)).toBe(0);
}

/** Dispatches the events of a back/forward cache round trip, since Chromium's headless shell has no such cache. */
async function simulateBackForwardCache(page) {
  const dispatchTransition = (type) => dispatchEvent(new PageTransitionEvent(type, { persisted: true }));
  await page.evaluate(dispatchTransition, "pagehide");
  await setHidden(page, true);
  await setHidden(page, false);
  await page.evaluate(dispatchTransition, "pageshow");
}

async function waitForRedPixels(page) {
  await expect.poll(() => measureRedFraction(page)).toBeGreaterThan(0.005);
  return page;
}

test.each(["thumbnail", "raw"])(
  "a plain <img> of /api/%s does not use the HTTP cache after Back",
  async (route) => {
    const page = await waitForRedPixels(await openAs("ann", `/plain?src=/api/${route}?path=ann.png`));
    await page.goto(`${url}/app/sign-in`);
    // No header stops Chromium from reusing an image in the tab's memory cache, so this clears that cache.
    const devTools = await page.context().newCDPSession(page);
    await devTools.send("Memory.simulatePressureNotification", { level: "critical" });
    await waitForUnexpectedRequests(page);
    await devTools.send("HeapProfiler.collectGarbage");
    await expectNoImageOfAnn(page, () => page.goBack({ waitUntil: "domcontentloaded" }));
    await signIn(page, "ann");
    await page.reload();
    await waitForRedPixels(page);
  },
);

describe("<proofsheet-thumbnail>", () => {
  async function openAppWithThumbnail(fields) {
    const page = await openAs("ann", "/app");
    await addThumbnail(page, fields);
    return waitForRedPixels(page);
  }

  test.each(
    Object.entries({
      "a new element": () => {
        document.body.replaceChildren();
        window.add({ path: "ann.png" });
      },
      "an element reattached synchronously": () => document.body.append(document.body.lastChild),
      "an element reattached later": async () => {
        const element = document.body.removeChild(document.body.lastChild);
        await new Promise(requestAnimationFrame);
        document.body.append(element);
      },
      "an element whose path changes back": async () => {
        document.body.lastChild.path = "both.png";
        await new Promise(requestAnimationFrame);
        document.body.lastChild.path = "ann.png";
      },
      "an element whose session changes": () => document.body.lastChild.setAttribute("session", "bob"),
    }),
  )("revalidates before displaying an image: %s", async (_, action) => {
    const page = await openAppWithThumbnail({ path: "ann.png" });
    await expectNoImageOfAnn(page, () => page.evaluate(action));
    expect(await getErrorCode(page, "ann.png")).toBe("denied");
  });

  test("revalidates after a back/forward cache restore, even with a session", async () => {
    const page = await openAppWithThumbnail({ path: "ann.png", session: "ann" });
    await expectNoImageOfAnn(page, () => simulateBackForwardCache(page));
    expect(await getErrorCode(page, "ann.png")).toBe("denied");
  });

  test("does not use the HTTP cache after Back", async () => {
    await service.thumbnail("ann.png");
    // A blocked script keeps the page loading, and Chromium prefers its HTTP cache until the load ends.
    const page = await waitForRedPixels(await openAs("ann", "/app#ann.png"));
    await page.goto(`${url}/app/sign-in`);
    await page.addInitScript(() =>
      addEventListener("DOMContentLoaded", () =>
        document.head.append(Object.assign(document.createElement("script"), { src: "/api/slow" })),
      ),
    );
    await expectNoImageOfAnn(page, () => page.goBack({ waitUntil: "domcontentloaded" }));
    expect(await getErrorCode(page, "ann.png")).toBe("denied");
  });

  test("revalidates a shared image with a 304, and sends no request within a session", async () => {
    const page = await openAs("ann", "/app");
    for (const session of [undefined, undefined, "ann", "ann", "bob"]) {
      await page.evaluate(() => document.body.replaceChildren());
      await addThumbnail(page, { path: "both.png", session });
      expect(
        await measureColorFraction(await readDisplayedImage(locateThumbnail(page, "both.png")), BLUE),
      ).toBeGreaterThan(0.9);
    }
    expect(getStatuses("both.png")).toEqual([200, 304, 304, 304]);
    expect(await locateThumbnail(page, "both.png").getAttribute("format")).toBe("png");
  });

  test("does not reuse one user's error for the next user", async () => {
    const page = await openAs("bob", "/app");
    await addThumbnail(page, { path: "ann.png" });
    expect(await getErrorCode(page, "ann.png")).toBe("denied");
    await signIn(page, "ann");
    await addThumbnail(page, { path: "ann.png" });
    await waitForRedPixels(page);

    await addThumbnail(page, { path: "other/ann.bin" });
    expect(await getErrorCode(page, "other/ann.bin")).toBe("unsupported");
    await signIn(page, "bob");
    await page.evaluate(() => document.body.replaceChildren());
    await addThumbnail(page, { path: "other/ann.bin" });
    expect(await getErrorCode(page, "other/ann.bin")).toBe("denied");
  });

  test("does not share Ann's pending request with Bob", async () => {
    await service.thumbnail("ann.png");
    const page = await openAs("ann", "/app");
    const release = pauseApiRequests();
    await page.evaluate(() => void window.loader.load({ path: "ann.png" }));
    await expect.poll(() => page.getApiQueries("thumbnail")).toHaveLength(1);
    await waitForUnexpectedRequests(page);
    await signIn(page, "bob");
    await addThumbnail(page, { path: "ann.png" });
    await locateThumbnail(page, "ann.png", "loading").waitFor();
    release();
    await page.locator("[state=failed], [state=ready]").waitFor();
    expect(await measureRedFraction(page)).toBe(0);
    expect(getStatuses("ann.png")).toEqual([200, 403]);
  });

  test("does not expose Ann's image to Bob through load() or recall()", async () => {
    const page = await openAppWithThumbnail({ path: "ann.png" });
    await signIn(page, "bob");
    const outcomes = await page.evaluate(
      async (request) => {
        const recalled = window.loader.recall(request);
        return [recalled, await window.loader.load(request).catch(({ code }) => code)];
      },
      { path: "ann.png" },
    );
    expect(outcomes).toEqual([undefined, "denied"]);
  });
});

describe("the browse page", () => {
  const waitUntilSettled = (page) =>
    expect.poll(async () => (await getVisibleThumbnails(page)).settled).toBe(true);
  const hideAndShow = async (page) => {
    await setHidden(page, true);
    await setHidden(page, false);
  };
  const createNoNamesAssertion = (page) => async () => {
    const text = await page.evaluate(() => document.title + document.body.textContent);
    expect(text).not.toContain("ann.png");
    expect(text).not.toContain(basename(root));
  };

  test("shows no cached name, thumbnail or collage after Back", async () => {
    const page = await openAs("ann", "/");
    await locateThumbnail(page, "album", "ready").waitFor();
    await locateThumbnail(page, "both.png", "ready").waitFor();
    await waitForRedPixels(page);
    await locateCard(page, "many").click();
    await locateCard(page, "0.png").waitFor();
    await expectNoImageOfAnn(page, () => page.goBack(), createNoNamesAssertion(page));
    await waitUntilSettled(page);
    expect(await measureRedFraction(page)).toBe(0);
    expect(await getCardNames(page)).not.toContain("ann.png");
    expect(await page.title()).toContain(basename(root));
    expect(getStatuses("both.png")).toEqual([200, 304]);
  });

  test("stays empty until the server responds when a hidden tab becomes visible", async () => {
    const page = await waitForRedPixels(await openAs("ann", "/?path=album"));
    await expectNoImageOfAnn(page, () => hideAndShow(page), createNoNamesAssertion(page));
    await expect.poll(() => getCardNames(page)).toEqual(["both.png"]);
  });

  test("stays empty until the server responds after a back/forward cache restore", async () => {
    const page = await waitForRedPixels(await openAs("ann", "/?path=album"));
    await expectNoImageOfAnn(page, () => simulateBackForwardCache(page), createNoNamesAssertion(page));
    await expect.poll(() => getCardNames(page)).toEqual(["both.png"]);
  });

  test("clears an open preview until the server responds when a hidden tab becomes visible", async () => {
    const page = await openAs("ann", "/?path=album&view=ann.png");
    await page.locator("[preview][state=ready]").waitFor();
    await expectNoImageOfAnn(page, () => hideAndShow(page));
    await page.getByText("This file is not here").waitFor();
  });

  test("revalidates a prefetched preview", async () => {
    const page = await openAs("ann", "/?path=pair&view=1.png");
    await expect.poll(() => getStatuses("pair/ann.png", "preview")).toEqual([200]);
    await page.addStyleTag({ content: "main { visibility: hidden }" });
    await expectNoImageOfAnn(page, () => page.keyboard.press("ArrowRight"));
    await expect.poll(() => getStatuses("pair/ann.png", "preview")).toEqual([200, 403]);
  });

  test("keeps playing in a hidden tab, and removes the player if the next user is denied", async () => {
    const page = await openAs("ann", "/?path=sound&view=ann.wav");
    const player = await page.locator("audio").elementHandle();
    // The player selects its source after it is rendered, which would interrupt play().
    await expect.poll(() => player.evaluate(({ readyState }) => readyState)).toBeGreaterThan(1);
    await player.evaluate((audio) => Object.assign(audio, { muted: true }).play());
    await setHidden(page, true);
    expect(await player.isVisible()).toBe(false);
    await setHidden(page, false);
    await page.locator("[preview][state=ready]").waitFor();
    expect(await player.evaluate((audio) => audio.checkVisibility() && !audio.paused)).toBe(true);
    await signIn(page, "bob");
    await hideAndShow(page);
    await page.locator("audio").waitFor({ state: "detached" });
  });

  test("reuses thumbnails until the event stream disconnects, and keeps the scroll position in a hidden tab", async () => {
    const page = await openAs("ann", "/?path=many");
    const scrollAndSettle = async (top) => {
      await scrollGridTo(page, top);
      await waitForUnexpectedRequests(page);
      await waitUntilSettled(page);
    };
    await locateCard(page, "0.png").waitFor();
    for (const top of [0, 4000, 0, 4000]) await scrollAndSettle(top);
    expect(getStatuses("many/1.png")).toEqual([200]);

    const previousView = await getVisibleThumbnails(page);
    await hideAndShow(page);
    await expect.poll(() => getVisibleThumbnails(page)).toEqual(previousView);
    expect(await getScrollTop(page)).toBe(4000);
    for (const top of [0, 4000, 0, 4000]) await scrollAndSettle(top);
    expect(getStatuses("many/1.png")).toEqual([200, 304]);

    intercept = ({ route }, response) => route === "events" && response.writeHead(500).end();
    server.closeAllConnections();
    await waitForUnexpectedRequests(page);
    expect(await getVisibleThumbnails(page)).toEqual(previousView);
    await scrollAndSettle(0);
    expect(getStatuses("many/1.png")).toEqual([200, 304, 304]);
  });

  test("shows an internal server error, and retries on Refresh", async () => {
    const serverError = { code: "internal", message: "Something went wrong in proofsheet." };
    const createFailingInterceptor =
      (failingRoute) =>
      ({ route }, response) =>
        route === failingRoute && respondJson(response, 500, serverError);
    intercept = createFailingInterceptor("list");
    const page = await openAs("ann", "/?path=album");
    await page.getByText(serverError.message).waitFor();
    intercept = createFailingInterceptor("thumbnail");
    await page.getByRole("button", { name: "Try again" }).click();
    expect(
      await locateThumbnail(page, "album/ann.png", "failed").locator("[part=reason]").textContent(),
    ).toBe(serverError.message);
    intercept = undefined;
    await page.getByRole("button", { name: "Refresh" }).click();
    await waitForRedPixels(page);
    await page.goto(`${url}/?path=.hidden`);
    await page.getByText("Access to this folder is denied").waitFor();
  });
});
