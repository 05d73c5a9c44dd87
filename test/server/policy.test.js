import { execFileSync, spawn } from "node:child_process";
import { chmodSync, mkdirSync, readdirSync, rmSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { runCli, startServer } from "../support/built.js";
import { createTempDirectory, writeFiles } from "../support/files.js";
import { createSolidImage, GREEN, measureColorFraction, RED } from "../support/images.js";

const PRIVATE_KEY = `-----BEGIN PRIVATE KEY-----\n${"A".repeat(64)}\n-----END PRIVATE KEY-----\n`;
const secretPaths = [
  ".env",
  ".ENV.local",
  ".env~",
  ".env-production",
  "app/prod.env",
  ".git/config",
  "home/.ssh/config",
  ".aws/credentials",
  "id_ed25519",
  "tls/site.pem",
  "tls/site.key",
  ".npmrc",
  "home/.config/gcloud/x.db",
  "vault.kdbx",
];
const ordinaryPaths = [
  "environment.txt",
  ".env.example",
  "id_rsa.pub",
  "secret santa.txt",
  "credentials.md",
  "password policy.txt",
  "keys.csv",
  ".gitignore",
  ".github/ci.yml",
];
let server;
let root;

const createQuery = (route, path) => (/(thumbnail|preview)$/.test(route) ? { path, wait: 30_000 } : { path });

async function getDistinctStatuses(path, targetServer = server) {
  const routes = ["/api/thumbnail", "/api/preview", "/api/raw"];
  return [
    ...new Set(
      await Promise.all(
        routes.map(async (route) => (await targetServer.get(route, createQuery(route, path))).status),
      ),
    ),
  ];
}

const listNames = async (path) =>
  (await (await server.get("/api/list", { path })).json()).entries.map(({ name }) => name);

beforeAll(async () => {
  root = createTempDirectory(
    Object.fromEntries([...secretPaths, ...ordinaryPaths].map((path) => [path, "some text"])),
  );
  server = await startServer(root, { cacheDir: join(root, "cache"), args: ["--hidden"] });
});

test.each(secretPaths)("%s is denied, and not listed", async (path) => {
  expect(await getDistinctStatuses(path)).toEqual([403]);
  const listing = await server.get("/api/list", { path: join(path, "..") });
  expect(await listing.text()).not.toContain(`"${path.split("/").at(-1)}"`);
});

test.each(ordinaryPaths)("%s is served", async (path) => {
  expect(await (await server.get("/api/raw", { path })).text()).toBe("some text");
});

test("a private key is detected by content, and a Keynote file or prose about keys is served", async () => {
  writeFiles(root, {
    "deploy.txt": PRIVATE_KEY,
    "account.json": JSON.stringify({ private_key: PRIVATE_KEY }),
    "how-to.md": "Paste the file that starts with -----BEGIN PRIVATE KEY----- here.",
    "talk.key": "PK\x03\x04",
  });
  expect(await getDistinctStatuses("deploy.txt")).toEqual([403]);
  expect(await getDistinctStatuses("account.json")).toEqual([403]);
  expect(await getDistinctStatuses("how-to.md")).toEqual([200]);
  expect((await server.get("/api/raw", { path: "talk.key" })).status).toBe(200);
  expect(await listNames(".")).toContain("talk.key");
});

test("symlinks cannot escape the root or bypass the policy", async () => {
  const outside = createTempDirectory({ "x.txt": "outside" });
  mkdirSync(join(root, "links"));
  const links = {
    out: join(outside, "x.txt"),
    outdir: outside,
    secret: "../.env",
    ssh: "../home/.ssh",
    loop: "loop",
    dangling: join(outside, "missing"),
    fine: "../keys.csv",
  };
  for (const [name, target] of Object.entries(links)) symlinkSync(target, join(root, "links", name));
  execFileSync("mkfifo", [join(root, "links/fifo")]);
  for (const path of [
    "out",
    "outdir/x.txt",
    "outdir/missing",
    "ssh/missing",
    "dangling",
    "secret",
    "ssh/config",
    "fifo",
    "../../x",
  ]) {
    expect(await getDistinctStatuses(`links/${path}`), path).toEqual([403]);
  }
  expect(await getDistinctStatuses(join(outside, "x.txt"))).toEqual([403]);
  expect(await getDistinctStatuses("links/loop")).toEqual([404]);
  expect(await getDistinctStatuses("links/fine")).toEqual([200]);
  expect(await listNames("links")).toEqual(["fine"]);
  for (const route of ["/api/list", "/api/events"])
    expect((await server.get(route, { path: "links/outdir" })).status).toBe(403);
});

test("an unreadable file is denied, unless the server runs as root", async () => {
  writeFiles(root, { "locked.txt": "x" });
  await server.thumbnail("locked.txt");
  chmodSync(join(root, "locked.txt"), 0);
  expect(await getDistinctStatuses("locked.txt")).toEqual([process.getuid() === 0 ? 200 : 403]);
});

test("a new deny rule overrides cached thumbnails, and the cache directory is private and denied", async () => {
  writeFiles(root, { "Taxes (2024)/Résumé.txt": "private" });
  const path = "Taxes (2024)/Résumé.txt";
  const etag = (await server.thumbnail(path)).headers.get("etag");
  for (const glob of [
    "taxes (2024)",
    "Taxes (2024)/",
    "/Taxes (2024)/**",
    "re\u0301sume\u0301.*",
    "**/*.TXT",
    "./Tax*",
    "{a,b,taxes}?(20[0-9][!5])",
    join(root, "Taxes (2024)"),
  ]) {
    writeFiles(root, { "proofsheet.json": `\ufeff${JSON.stringify({ deny: [glob] })}` });
    expect(await getDistinctStatuses(path), glob).toEqual([403]);
    expect((await server.thumbnail(path, {}, { headers: { "if-none-match": etag } })).status).toBe(403);
  }
  const [cached] = readdirSync(join(root, "cache/proofsheet-thumbnails"));
  symlinkSync("cache", join(root, "alias"));
  expect(await getDistinctStatuses(`cache/proofsheet-thumbnails/${cached}`)).toEqual([403]);
  expect(await getDistinctStatuses(`alias/proofsheet-thumbnails/${cached}`)).toEqual([403]);
  expect(await listNames(".")).not.toContain("cache");
  expect(statSync(join(root, "cache")).mode & 0o777).toBe(0o700);
  rmSync(join(root, "proofsheet.json"));
  expect(await getDistinctStatuses(path)).toEqual([200]);
});

test.each([
  "",
  "{",
  "[]",
  "null",
  '{"deny": "x"}',
  '{"deny": [1]}',
  '{"deny": ["../x"]}',
  '{"deny": ["{1..9999999}"]}',
  '{"allow": [".env"]}',
  '{"programs": {}}',
])("the invalid policy %j denies all requests until it is removed", async (policy) => {
  writeFiles(root, { "proofsheet.json": policy });
  expect(await getDistinctStatuses("keys.csv")).toEqual([403]);
  expect((await (await server.get("/api/list")).json()).message).toContain("proofsheet.json");
  rmSync(join(root, "proofsheet.json"));
  expect((await server.get("/api/raw", { path: "keys.csv" })).status).toBe(200);
});

test("serve exits with status 1 if the policy file is a dangling symlink or a FIFO", async () => {
  for (const createPolicyFile of [
    (path) => symlinkSync("nowhere", path),
    (path) => execFileSync("mkfifo", [path]),
  ]) {
    const directory = createTempDirectory();
    createPolicyFile(join(directory, "proofsheet.json"));
    const { status, stderr } = await runCli(["serve", directory, "--port", "0"]);
    expect([status, stderr]).toEqual([1, expect.stringContaining("proofsheet.json")]);
  }
});

test("a glob with many wildcards does not block the server", async () => {
  writeFiles(root, {
    "proofsheet.json": JSON.stringify({ deny: [`${"*a".repeat(30)}*b`] }),
    ["a".repeat(200)]: "",
  });
  expect(await listNames(".")).toContain("a".repeat(200));
  rmSync(join(root, "proofsheet.json"));
});

test("credentials are denied even when the root is inside a credential directory", async () => {
  expect(await getDistinctStatuses("credentials", await startServer(join(root, ".aws")))).toEqual([403]);
  expect(await getDistinctStatuses("gcloud/x.db", await startServer(join(root, "home/.config")))).toEqual([
    403,
  ]);
});

test("a negated glob cannot allow a denied path", async () => {
  writeFiles(root, { "proofsheet.json": '{"deny": ["!.env"]}' });
  expect(await getDistinctStatuses(".env")).toEqual([403]);
  rmSync(join(root, "proofsheet.json"));
});

test("repeatedly swapping a file or its directory for a symlink exposes nothing outside the root", async () => {
  const [green, red] = await Promise.all(
    [GREEN, RED].map((color) => createSolidImage(color).png().toBuffer()),
  );
  const outside = createTempDirectory({ "a.png": red, "outside-only": "" });
  const directory = createTempDirectory({ "real/a.png": green, "file.png": green });
  const swapScript = `
    const fs = require("fs");
    process.chdir(${JSON.stringify(directory)});
    fs.symlinkSync(${JSON.stringify(outside)}, "link");
    fs.symlinkSync(${JSON.stringify(join(outside, "a.png"))}, "link.png");
    const sleepBriefly = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Math.random() ** 4 * 40);
    for (const end = Date.now() + 120000; Date.now() < end; ) {
      for (const [from, to] of [["real", "d"], ["file.png", "f.png"], ["link", "d"], ["link.png", "f.png"]]) {
        fs.renameSync(from, to), sleepBriefly(), fs.renameSync(to, from);
      }
    }`;
  const swapper = spawn(process.execPath, ["-e", swapScript]);
  const racedServer = await startServer(directory);
  let servedCount = 0;
  try {
    for (let round = 0; round < 150 || servedCount < 20; round++) {
      for (const [route, path] of [
        ["raw", "d/a.png"],
        ["raw", "f.png"],
        ["thumbnail", "d/a.png"],
        ["thumbnail", "f.png"],
        ["thumbnail", "d"],
        ["list", "d"],
      ]) {
        const response = await racedServer.get(`/api/${route}`, createQuery(route, path));
        const body = Buffer.from(await response.arrayBuffer());
        expect(response.status).not.toBe(500);
        if (response.status !== 200) continue;
        servedCount++;
        if (route === "list") expect(String(body)).not.toContain("outside-only");
        else expect(await measureColorFraction(body, RED)).toBe(0);
      }
    }
  } finally {
    swapper.kill("SIGKILL");
  }
});
