// Tests of the service mounted in host applications.
import { once } from "node:events";
import { connect, createServer as createHttp2Server } from "node:http2";
import compression from "compression";
import express from "express";
import helmet from "helmet";
import { beforeAll, expect, test } from "vitest";
import { createTempDirectory, writeFiles } from "../support/files.js";
import {
  BLUE,
  createQuadrantImage,
  createSolidImage,
  expectQuadrants,
  measureColorFraction,
} from "../support/images.js";
import { createHtmlHandler, createTestService, serveListener } from "../support/mounted.js";
import { locateThumbnail, openPage, readDisplayedImage } from "./browser.js";

let root;
beforeAll(async () => {
  root = createTempDirectory({
    "a.png": await createQuadrantImage().png().toBuffer(),
    "trip/notes.txt": "Notes",
  });
});

async function mountInExpress(options, ...middleware) {
  const { listener } = await createTestService(root, options);
  const app = express();
  for (const handler of middleware) app.use(handler);
  return serveListener(app.use("/files", listener).get("/", createHtmlHandler("Home")));
}

/** Simulates Next.js, which redirects to remove a trailing slash, or to add one if `trailingSlash` is set. */
async function mountWithSlashRedirect(options, trailingSlash) {
  const { listener } = await createTestService(root, { ...options, basePath: "/files" });
  return serveListener((request, response) => {
    const { pathname, search } = new URL(request.url, "http://localhost");
    const pathWithoutSlash = pathname.replace(/\/$/, "");
    const canonicalPath =
      trailingSlash && !/\.\w+$/.test(pathWithoutSlash) ? `${pathWithoutSlash}/` : pathWithoutSlash;
    if (canonicalPath === pathname) return listener(request, response);
    response.writeHead(308, { location: canonicalPath + search }).end();
  });
}

const hosts = {
  Express: mountInExpress,
  "Next.js's slash rule": mountWithSlashRedirect,
  "Next.js's trailingSlash rule": (options) => mountWithSlashRedirect(options, true),
};

test.each(Object.keys(hosts))("under %s, the page works at /files and /files/", async (host) => {
  const origin = await hosts[host]();
  const page = await openPage(`${origin}/files/`);
  await locateThumbnail(page, "a.png", "ready").waitFor();
  await page.goto(`${origin}/files?path=trip`);
  await locateThumbnail(page, "trip/notes.txt", "ready").waitFor();
  await page.locator("img[src$='icon.svg']").evaluate((logo) => logo.decode());
  await page.keyboard.press("Alt+ArrowUp");
  await locateThumbnail(page, "a.png", "ready").waitFor();
  await page.reload();
  await expectQuadrants(await readDisplayedImage(locateThumbnail(page, "a.png", "ready")));
});

test.each(Object.keys(hosts))(
  "under %s, ?token= opens the page and sets a cookie scoped to it",
  async (host) => {
    const page = await openPage(
      `${await hosts[host]({ token: "correct-horse" })}/files?token=correct-horse&path=trip`,
    );
    await locateThumbnail(page, "trip/notes.txt", "ready").waitFor();
    expect(page.url()).not.toContain("correct-horse");
    expect((await page.context().cookies()).map(({ path }) => path)).toEqual([
      expect.stringMatching(/^\/files\/~[\w-]{22}$/),
    ]);
  },
);

test("the token cookie behind TLS is set from a URL inside the mount path", async () => {
  const origin = await mountInExpress({ token: "a" });
  const init = { headers: { "x-forwarded-proto": "https" }, redirect: "manual" };
  const first = await fetch(`${origin}/files?token=a`, init);
  expect(first.headers.get("set-cookie")).toBeNull();
  const second = await fetch(new URL(first.headers.get("location"), first.url), init);
  expect(second.headers.get("set-cookie")).toContain("; Secure");
  expect(new URL(second.headers.get("location"), second.url).href).toBe(`${origin}/files/`);
});

test("events are not buffered by compression() and helmet", async () => {
  const page = await openPage(`${await mountInExpress({}, helmet(), compression())}/files?path=trip`);
  await locateThumbnail(page, "trip/notes.txt", "ready").waitFor();
  writeFiles(root, { "trip/new.txt": "New" });
  await locateThumbnail(page, "trip/new.txt", "ready").waitFor();
});

test.each([
  ["helmet's CSP", {}],
  ["a CSP that blocks every image", { contentSecurityPolicy: { directives: { imgSrc: ["'none'"] } } }],
])("under %s, a ready element displays its image", async (_name, options) => {
  const markup = `<script type="module" src="/files/client.js"></script>
    <proofsheet-thumbnail base-url="/files" path="a.png" width="200" session="ann"></proofsheet-thumbnail>`;
  const page = await openPage(
    `${await mountInExpress({}, helmet(options), express.Router().get("/page", createHtmlHandler(markup)))}/page`,
    {
      reducedMotion: "reduce",
    },
  );
  const element = locateThumbnail(page, "a.png", "ready");
  await expectQuadrants(await element.screenshot());
  expect(await element.boundingBox()).toMatchObject({ width: 200, height: 150 });
  await element.evaluate((node) => node.replaceWith(node.cloneNode()));
  await page.locator("canvas").waitFor();
  await expectQuadrants(await page.getByRole("img", { name: "a.png" }).screenshot());
  expect(page.unexpectedErrors.splice(0)).toEqual([expect.stringContaining("blob:")]);
});

test("allowedHosts applies to HTTP/2 requests", async () => {
  const { listener } = await createTestService(root, { allowedHosts: ["photos.example"] });
  const client = connect(await serveListener(listener, createHttp2Server));
  async function requestThumbnail(authority, extraHeaders) {
    const stream = client.request({
      ":path": "/api/thumbnail?path=a.png&wait=30000",
      ":authority": authority,
      ...extraHeaders,
    });
    const [headers] = await once(stream, "response");
    return { status: headers[":status"], data: Buffer.concat(await stream.toArray()) };
  }
  await expectQuadrants(
    (await requestThumbnail("photos.example", { origin: "https://photos.example" })).data,
  );
  expect((await requestThumbnail("other.example")).status).toBe(403);
  client.close();
});

test("a collage finds a user's few files among thousands, with a bounded number of authorize calls", async () => {
  const createEmptyFiles = (parent, length) =>
    Array.from({ length }, (_, index) => [`${parent}/${index}.png`, ""]);
  const directory = createTempDirectory(
    Object.fromEntries([...createEmptyFiles("some", 3000), ...createEmptyFiles("many", 10_500)]),
  );
  const userPaths = ["some/5.png", "some/1500.png", "some/2998.png", "some/2999.png"];
  const blue = await createSolidImage(BLUE, 360, 240).png().toBuffer();
  writeFiles(directory, Object.fromEntries(userPaths.map((name) => [name, blue])));
  let authorizeCallCount = 0;
  let allowedPath;
  const { fetch } = await createTestService(directory, {
    authorize: (_request, path) => ++authorizeCallCount > 0 && (!path.includes("/") || path === allowedPath),
  });
  const fetchCollage = (path) => fetch(new Request(`http://localhost/api/thumbnail?path=${path}&wait=30000`));
  for (allowedPath of userPaths) {
    const response = await fetchCollage("some");
    expect(
      await measureColorFraction(Buffer.from(await response.arrayBuffer()), BLUE),
      allowedPath,
    ).toBeGreaterThan(0.1);
  }
  authorizeCallCount = 0;
  expect((await fetchCollage("many")).status).toBe(415);
  expect(authorizeCallCount).toBeLessThan(10_010);
});
