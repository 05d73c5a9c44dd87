import { once } from "node:events";
import { existsSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { createServer, get } from "node:http";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { launchChromium } from "../../scripts/chromium.mjs";
import { startCli, startServer } from "../support/built.js";
import { createTempDirectory } from "../support/files.js";
import { createQuadrantImage } from "../support/images.js";
import { createStubProgram } from "../support/stubs.js";

const TOKEN = "correct-horse";
const MARKER_SCRIPT = 'document.documentElement.setAttribute("ran", "yes")';
let root;
let browser;

beforeAll(async () => {
  root = createTempDirectory({
    "a.png": await createQuadrantImage().png().toBuffer(),
    "broken.png": (await createQuadrantImage().png().toBuffer()).subarray(0, 80),
    "page.html": `<!doctype html><script>${MARKER_SCRIPT}</script>`,
    "picture.svg": `<svg xmlns="http://www.w3.org/2000/svg"><script>${MARKER_SCRIPT}</script></svg>`,
    "settings.json": JSON.stringify({ token: TOKEN }),
  });
  browser = await launchChromium();
});
afterAll(() => browser.close());

async function getStatusForHost(server, host) {
  const [response] = await once(
    get(`${server.url}/api/list?token=${TOKEN}`, { headers: { host } }),
    "response",
  );
  return response.resume().statusCode;
}

const loadImageWidth = (page, url) =>
  page.evaluate(async (src) => {
    const image = Object.assign(new Image(), { src });
    await image.decode().catch(() => {});
    return image.naturalWidth;
  }, url);

test("serve rejects a Host header that is neither loopback nor in allowedHosts", async () => {
  const server = await startServer(root, { settings: { allowedHosts: ["Photos.example"], token: TOKEN } });
  expect(server.url).toMatch(/^http:\/\/127\.0\.0\.1:/);
  for (const host of ["localhost:1", "127.0.0.1", "[::1]:80", "photos.example:443"])
    expect(await getStatusForHost(server, host), host).toBe(200);
  for (const host of ["other.example", "localhost.example", "127.0.0.1.example"])
    expect(await getStatusForHost(server, host), host).toBe(403);
  const tokenless = await startServer(root);
  expect(await getStatusForHost(tokenless, `other.example:${new URL(tokenless.url).port}`)).toBe(403);
});

test("serve generates a token when it binds a non-loopback address", async () => {
  const server = await startServer(root, { args: ["--host", "0.0.0.0"] });
  const [, token] = /\?token=([\w-]{20,})/.exec(server.output.stdout);
  expect((await server.thumbnail("a.png")).status).toBe(401);
  expect((await server.thumbnail("a.png", { token })).status).toBe(200);
  await server.stop();
});

test("serve requires the token on every route except /healthz, and never logs it", async () => {
  const server = await startServer(root, { args: ["--token", TOKEN, "--log-level", "debug"] });
  for (const route of [
    "/",
    "/client.js",
    "/metrics",
    "/api/list",
    "/api/events",
    "/api/raw",
    "/api/thumbnail",
    "/api/preview",
  ]) {
    const response = await server.get(route, { path: "a.png", token: "wrong" });
    expect([route, response.status, (await response.json()).code]).toEqual([route, 401, "unauthorized"]);
  }
  expect((await server.get("/healthz")).status).toBe(200);
  expect(
    (await server.thumbnail("a.png", {}, { headers: { authorization: `Bearer ${TOKEN}` } })).status,
  ).toBe(200);
  expect((await server.thumbnail("broken.png", { token: TOKEN })).status).toBe(422);

  const page = await browser.newPage();
  await page.goto(`${server.url}/?token=${TOKEN}`);
  expect(page.url()).not.toContain(TOKEN);
  expect(await page.evaluate(() => document.cookie)).toBe("");
  expect(await loadImageWidth(page, "api/thumbnail?path=a.png&dpr=2")).toBe(640);
  await page.close();
  const { stdout, stderr } = await server.stop();
  expect(stderr).toContain("broken.png");
  expect(stdout + stderr).not.toContain(TOKEN);
});

test("the token cookie is not sent to another server on the same host", async () => {
  const server = await startServer(root, { settings: { token: TOKEN } });
  const receivedCookies = [];
  const otherServer = createServer((request, response) => {
    receivedCookies.push(request.headers.cookie ?? "");
    response.end("Hello");
  });
  await once(otherServer.listen(0, "127.0.0.1"), "listening");
  const page = await browser.newPage();
  await page.goto(`${server.url}/?token=${TOKEN}&path=.`);
  await page.getByRole("option", { name: "a.png" }).waitFor();
  const signedInUrl = new URL(page.url());
  const [cookie] = await page.context().cookies();
  expect(cookie.value).not.toContain(TOKEN);
  for (const route of ["/", "/api/list"])
    await page.goto(`http://127.0.0.1:${otherServer.address().port}${route}`);
  expect(new Set(receivedCookies)).toEqual(new Set([""]));
  // The page's URL is safe to share: it grants no access without the cookie.
  expect((await fetch(new URL("api/list", signedInUrl))).status).toBe(401);
  expect((await page.goto(signedInUrl.href)).status()).toBe(200);
  await page.close();
  otherServer.close();
});

test("the token cookie behind TLS is Secure, and applies to the unprefixed routes", async () => {
  const server = await startServer(root, { settings: { token: TOKEN } });
  const init = { headers: { "x-forwarded-proto": "https" }, redirect: "manual" };
  const { headers } = await server.get("/", { token: TOKEN }, init);
  expect([headers.get("location"), headers.get("set-cookie")]).toEqual([
    "./",
    expect.stringContaining("; Secure"),
  ]);
  const cookie = headers.get("set-cookie").split(";")[0];
  expect((await server.get("/api/list", {}, { headers: { cookie } })).status).toBe(200);
});

test("--open signs the browser in without putting the token on a command line", async () => {
  const bin = createTempDirectory();
  const opener = createStubProgram(`printf %s "$*" > ${bin}/new && mv ${bin}/new ${bin}/arguments`);
  for (const name of ["open", "xdg-open"]) symlinkSync(opener, join(bin, name));
  const env = { PATH: `${bin}:${process.env.PATH}` };
  const server = await startServer(root, { args: ["--open", "--token", TOKEN], env });
  await expect.poll(() => existsSync(join(bin, "arguments"))).toBe(true);
  const openedPath = readFileSync(join(bin, "arguments"), "utf8");
  expect(openedPath + readFileSync(`/proc/${server.child.pid}/cmdline`)).not.toContain(TOKEN);
  expect([openedPath, dirname(openedPath)].map((path) => statSync(path).mode & 0o077)).toEqual([0, 0]);
  const page = await browser.newPage();
  await page.goto(`file://${openedPath}`, { waitUntil: "commit" });
  await page.getByRole("option", { name: "a.png" }).waitFor();
  await page.close();
  await server.stop();
  expect(existsSync(dirname(openedPath))).toBe(false);
});

test("serve denies access to a config file inside the root", async () => {
  const { output } = startCli([
    "serve",
    root,
    "--port",
    "0",
    "--json",
    "--config",
    join(root, "settings.json"),
  ]);
  await expect.poll(() => output.stdout).toContain("\n");
  const response = await fetch(`${JSON.parse(output.stdout).url}api/raw?path=settings.json&token=${TOKEN}`);
  expect(response.status).toBe(403);
});

test("another origin can neither fetch nor embed an image", async () => {
  const server = await startServer(root);
  await server.thumbnail("a.png");
  const otherServer = createServer((_, response) =>
    response.setHeader("content-type", "text/html").end("<p>Hello"),
  );
  await once(otherServer.listen(0, "127.0.0.1"), "listening");
  const page = await browser.newPage();
  await page.goto(`http://127.0.0.1:${otherServer.address().port}/`);
  for (const route of ["thumbnail", "raw"]) {
    const url = `${server.url}/api/${route}?path=a.png`;
    expect(await loadImageWidth(page, url)).toBe(0);
    expect(
      await page.evaluate(
        (target) =>
          fetch(target).then(
            () => "read",
            () => "refused",
          ),
        url,
      ),
    ).toBe("refused");
  }
  await page.close();
  otherServer.close();
  // The Origin check and Cross-Origin-Resource-Policy cover browsers that send no Sec-Fetch-Site.
  expect((await server.thumbnail("a.png", {}, { headers: { origin: "http://other.example" } })).status).toBe(
    403,
  );
  expect((await server.thumbnail("a.png")).headers.get("cross-origin-resource-policy")).toBe("same-origin");
});

test("/api/raw does not execute scripts in HTML or SVG", async () => {
  const server = await startServer(root);
  const page = await browser.newPage();
  for (const path of ["page.html", "picture.svg"]) {
    expect((await page.goto(`${server.url}/api/raw?path=${path}`)).status()).toBe(200);
    expect(await page.evaluate(() => [document.documentElement.getAttribute("ran"), origin])).toEqual([
      null,
      "null",
    ]);
  }
});
