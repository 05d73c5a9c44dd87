// Tests signed URLs, cross-origin requests and query parameter validation.
import { createHmac } from "node:crypto";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { signUrl } from "../../dist/index.js";
import { launchChromium } from "../../scripts/chromium.mjs";
import { startServer } from "../support/built.js";
import { createTempDirectory, writeFiles } from "../support/files.js";
import {
  BLUE,
  createQuadrantImage,
  createSolidImage,
  expectQuadrants,
  measureColorFraction,
  RED,
} from "../support/images.js";
import { createHtmlHandler, createTestService, serveListener } from "../support/mounted.js";
import { createStubProgram } from "../support/stubs.js";

const secret = "a-secret-for-this-test";
const SPECIAL_NAME = "a b+c&é (1)*~!'%.png";
let root;
let browser;

beforeAll(async () => {
  const photo = await createQuadrantImage().png().toBuffer();
  root = createTempDirectory({
    "a.png": photo,
    "b.png": photo,
    [SPECIAL_NAME]: photo,
    "trip/red.png": await createSolidImage(RED, 360, 240).png().toBuffer(),
    "page.html": `<!doctype html><body style="background: rgb(${BLUE})"><img src="trip/red.png" width="900">`,
  });
  browser = await launchChromium();
});
afterAll(() => browser.close());

async function createFetcher(options, directory = root) {
  const service = await createTestService(directory, options);
  return (url, init) => service.fetch(new Request(new URL(url, "http://localhost"), init));
}
const createSignedUrl = (url, expiresIn) => signUrl(url, { secret, expiresIn });
const readBody = async (response) => Buffer.from(await response.arrayBuffer());
const getMaxAge = ({ headers }) => Number(/max-age=(\d+)/.exec(headers.get("cache-control"))[1]);

describe("a signed URL", () => {
  test("needs no token, waits for its thumbnail, and is publicly cacheable", async () => {
    const fetchUrl = await createFetcher({ secret, token: "token", allowedHosts: ["origin.example"] });
    const url = createSignedUrl("http://cdn.example/api/thumbnail?path=a.png&width=200");
    const response = await fetchUrl(url, { headers: { "sec-fetch-site": "cross-site" } });
    await expectQuadrants(await readBody(response));
    const unchanged = await fetchUrl(url, { headers: { "if-none-match": response.headers.get("etag") } });
    expect(unchanged.status).toBe(304);
    for (const { headers } of [response, unchanged, await fetchUrl(url, { method: "HEAD" })]) {
      expect(headers.get("cache-control")).toBe("public, max-age=300, must-revalidate");
      expect(headers.get("vary")).toBeNull();
    }
    expect((await (await fetchUrl(createSignedUrl("/api/info?path=a.png"))).json()).format).toBe("png");
    const partialResponse = await fetchUrl(createSignedUrl("/api/raw?path=a.png"), {
      headers: { range: "bytes=1-3" },
    });
    expect([await partialResponse.text(), getMaxAge(partialResponse)]).toEqual(["PNG", 300]);
  });

  test("is immutable with a v parameter, and is never cached past its expiry", async () => {
    const fetchUrl = await createFetcher({ secret });
    const immutableResponse = await fetchUrl(createSignedUrl("/api/thumbnail?path=a.png&v=1"));
    expect(immutableResponse.headers.get("cache-control")).toBe(
      "public, max-age=31536000, must-revalidate, immutable",
    );
    for (const query of ["path=a.png", "path=a.png&v=1"]) {
      const seconds = getMaxAge(await fetchUrl(createSignedUrl(`/api/thumbnail?${query}`, 200)));
      expect(seconds).toBeLessThanOrEqual(200);
      expect(seconds).toBeGreaterThan(0);
    }
    const expired = await fetchUrl(
      createSignedUrl(`/api/thumbnail?path=a.png&expires=${Math.floor(Date.now() / 1000)}`),
    );
    expect([expired.status, (await expired.json()).message]).toEqual([403, "This URL has expired."]);
    expect((await fetchUrl(createSignedUrl("/api/thumbnail?path=a.png&expires=soon"))).status).toBe(400);
  });

  test("is rejected if its route, method or any parameter changes", async () => {
    const fetchUrl = await createFetcher({ secret });
    const url = createSignedUrl("/api/thumbnail?path=a.png&width=100&v=1", 600);
    const listSignature = createHmac("sha256", secret).update("/api/list?path=.").digest("hex");
    for (const changed of [
      url.replace("a.png", "b.png"),
      url.replace("thumbnail", "preview"),
      url.replace("&width=100", ""),
      url.replace("v=1", "v=2"),
      url.replace("expires=", "expires=9"),
      url.slice(0, -1),
      `${url}&height=9`,
      `${url}&path=b.png`,
      `${url}&signature=é`,
      signUrl(url, { secret: "another" }),
      `/api/list?path=.&signature=${listSignature}`,
    ])
      expect((await fetchUrl(changed)).status, changed).toBe(403);
    expect((await fetchUrl(url, { method: "POST", body: "text" })).status).toBe(403);
    expect((await fetchUrl(url)).status).toBe(200);
  });

  test("stays valid with a stripped prefix, and with reordered or re-encoded parameters", async () => {
    const fetchUrl = await createFetcher({ secret });
    const url = new URL(
      createSignedUrl(
        new URL(`https://cdn.example/media/api/thumbnail?path=${encodeURIComponent(SPECIAL_NAME)}&width=90`),
        60,
      ),
    );
    const reversed = [...url.searchParams].reverse();
    const percentEncodeAllBytes = (text) => Buffer.from(text).toString("hex").replace(/../g, "%$&");
    for (const query of [
      new URLSearchParams(reversed),
      reversed.map((pair) => pair.map(percentEncodeAllBytes).join("=")).join("&"),
    ])
      await expectQuadrants(await readBody(await fetchUrl(`/api/thumbnail?${query}`)));
  });

  test("is subject to the policy, and its errors and 202s are not cached", async () => {
    const directory = createTempDirectory({ "a.txt": "One", "b.txt": "Two" });
    const fetchUrl = await createFetcher({ secret }, directory);
    const url = createSignedUrl("/api/thumbnail?path=a.txt&v=1");
    const pending = await fetchUrl(createSignedUrl("/api/thumbnail?path=b.txt&wait=0&v=1"));
    expect((await fetchUrl(url)).status).toBe(200);
    writeFiles(directory, { "proofsheet.json": '{"deny": ["a.txt"]}' });
    const responses = [
      pending,
      await fetchUrl(url),
      await fetchUrl(createSignedUrl("/api/thumbnail?path=gone.txt&v=1")),
    ];
    responses.push(await fetchUrl(createSignedUrl("/api/info?names=b.txt/gone.txt&v=1")));
    expect(responses.map(({ status, headers }) => `${status} ${headers.get("cache-control")}`)).toEqual([
      "202 no-store",
      "403 no-store",
      "404 no-store",
      "200 no-store",
    ]);
  });

  test("exposes only the signed path when authorize is set, whatever the caller's cookie", async () => {
    const fetchUrl = await createFetcher({ secret, authorize: (request) => request.headers.has("cookie") });
    const signedIn = { headers: { cookie: "user=ann" } };
    const authorizedResponse = await fetchUrl("/api/thumbnail?path=page.html&wait=30000", signedIn);
    expect(authorizedResponse.headers.get("cache-control")).toBe("private, no-cache");
    expect(await measureColorFraction(await readBody(authorizedResponse), RED)).toBeGreaterThan(0.2);
    expect((await fetchUrl("/api/thumbnail?path=page.html")).status).toBe(403);
    for (const init of [signedIn, {}]) {
      const shared = await readBody(await fetchUrl(createSignedUrl("/api/thumbnail?path=./page.html"), init));
      expect(await measureColorFraction(shared, RED)).toBe(0);
      expect(await measureColorFraction(shared, BLUE)).toBeGreaterThan(0.5);
      expect((await fetchUrl(createSignedUrl("/api/thumbnail?path=trip"), init)).status).toBe(415);
    }
  });

  test("is required when only a secret is configured", async () => {
    const fetchUrl = await createFetcher({ secret });
    for (const route of ["/", "/metrics", "/api/list", "/api/thumbnail?path=a.png", "/api/raw?path=a.png"])
      expect((await fetchUrl(route)).status, route).toBe(401);
    expect((await fetchUrl("/healthz")).status).toBe(200);
    expect(
      await measureColorFraction(
        await readBody(await fetchUrl(createSignedUrl("/api/thumbnail?path=trip"))),
        RED,
      ),
    ).toBeGreaterThan(0.1);
  });

  test("uses PROOFSHEET_SECRET, which reaches no child process and no log", async () => {
    const ffmpeg = createStubProgram("env >&2; cat /proc/$PPID/environ /proc/$PPID/cmdline >&2; exit 1");
    const directory = createTempDirectory({
      "a.flv": Buffer.from("FLV\x01\x05\0\0\0\x09\0\0\0\0".padEnd(200, "\0")),
    });
    const server = await startServer(directory, {
      settings: { programs: { ffmpeg, ffprobe: ffmpeg }, logLevel: "debug" },
      env: { PROOFSHEET_SECRET: secret },
    });
    expect((await server.thumbnail("a.flv")).status).toBe(401);
    expect((await fetch(createSignedUrl(`${server.url}/api/thumbnail?path=a.flv`))).status).toBe(422);
    const { stdout, stderr } = await server.stop();
    expect(stderr).toContain("TMPDIR=");
    expect(stdout + stderr).not.toContain(secret);
  });

  test("cannot be created from invalid arguments: signUrl names the problem", () => {
    const url = "/api/thumbnail?path=a.png";
    expect(() => signUrl(url)).toThrow("secret");
    expect(() => signUrl(url, { secret, expiresIn: "1h" })).toThrow("seconds");
    expect(() => signUrl(url, { secret, expires: 60 })).toThrow('"expires"');
    expect(() => createSignedUrl("/api/list?path=.")).toThrow("can be signed");
    expect(() => createSignedUrl(`${url}&token=a`)).toThrow("token");
  });
});

describe("another origin, in a browser", () => {
  async function openOriginPage(origin) {
    const page = await browser.newPage();
    await page.goto(origin);
    return {
      page,
      loadImageWidth: (src) =>
        page.evaluate(async (src) => {
          const image = Object.assign(new Image(), { src });
          await image.decode().catch(() => {});
          return image.naturalWidth;
        }, src),
      read: (url, init) =>
        page.evaluate(
          ([url, init]) =>
            fetch(url, init).then(
              ({ status, headers }) => `${status} ${headers.get("x-thumbnail-format")}`,
              () => "refused",
            ),
          [url, init],
        ),
    };
  }

  test("embeds and reads a signed URL", async () => {
    const server = await serveListener((await createTestService(root, { secret })).listener);
    const { loadImageWidth, read } = await openOriginPage(await serveListener(createHtmlHandler("Hello")));
    const url = `${server}/api/thumbnail?path=a.png&width=100`;
    expect([await loadImageWidth(createSignedUrl(url)), await loadImageWidth(url)]).toEqual([100, 0]);
    expect(await read(createSignedUrl(url), { headers: { "if-none-match": '"old"' } })).toBe("200 png");
  });

  test("is allowed by allowOrigins, and still needs the token", async () => {
    const [allowedOrigin, otherOrigin] = [
      await serveListener(createHtmlHandler("Hello")),
      await serveListener(createHtmlHandler("Hello")),
    ];
    const { url: server } = await startServer(root, {
      settings: { token: "token", allowOrigins: [allowedOrigin] },
    });
    const url = `${server}/api/thumbnail?path=a.png&width=100&wait=30000`;
    const headers = { authorization: "Bearer token" };
    const post = { method: "POST", headers: { ...headers, "content-type": "image/png" }, body: "" };

    const { page, loadImageWidth, read } = await openOriginPage(allowedOrigin);
    expect(await read(url, { headers, credentials: "include" })).toBe("200 png");
    expect(await read(url)).toBe("401 null");
    expect(await read(`${server}/api/list`, post)).toBe("405 null");
    expect(await loadImageWidth(`${url}&token=token`)).toBe(100);
    await page.evaluate(
      `import("${server}/client.js?token=token").then((client) => { window.client = client; })`,
    );
    const formats = await page.evaluate(
      async ({ baseUrl, headers }) => {
        const { ThumbnailLoader } = window.client;
        const loader = new ThumbnailLoader({ baseUrl, headers });
        return [(await loader.load({ path: "b.png" })).format, (await loader.load({ path: "b.png" })).format];
      },
      { baseUrl: server, headers },
    );
    expect(formats).toEqual(["png", "png"]);

    const other = await openOriginPage(otherOrigin);
    expect([await other.read(url, { headers }), await other.loadImageWidth(`${url}&token=token`)]).toEqual([
      "refused",
      0,
    ]);
  });

  test.each(["*", "https://app.example/", "app.example", "null"])(
    "cannot be listed in allowOrigins as %s",
    async (origin) => {
      await expect(createTestService(root, { allowOrigins: [origin] })).rejects.toThrow("Expected an origin");
    },
  );
});

test("the API rejects an unknown or repeated parameter, except v", async () => {
  const fetchUrl = await createFetcher();
  const fileUrls = ["thumbnail", "preview", "info", "raw"].map((name) => `/api/${name}?path=a.png`);
  for (const url of [...fileUrls, "/api/list?path=.", "/api/events?path=.", "/client.js?", "/metrics?"]) {
    const getStatusWithQuery = async (extraQuery) =>
      (await fetchUrl(`${url}&${extraQuery}`, { method: "HEAD" })).status;
    expect(await getStatusWithQuery("v=1&v=2"), url).toBeLessThan(300);
    for (const extraQuery of ["widht=1", "preview=true", "path=.&path=.", "signature=0"])
      expect(await getStatusWithQuery(extraQuery), `${url}&${extraQuery}`).toBe(400);
  }
  for (const route of ["/", "/healthz"])
    expect((await fetchUrl(`${route}?utm_source=mail`)).status).toBe(200);
  expect((await (await fetchUrl("/api/list?limt=1")).json()).message).toBe('There is no parameter "limt".');
});
