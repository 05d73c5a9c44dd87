// Tests the paths that a server denies by default, and policy files in subdirectories.
import { rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createService } from "../../dist/index.js";
import { runCli, startServer } from "../support/built.js";
import { createTempDirectory, writeFiles } from "../support/files.js";
import { createSolidImage, GREEN, measureColorFraction, RED } from "../support/images.js";

const createTextFiles = (...paths) => Object.fromEntries(paths.map((path) => [path, "some text"]));
const listNames = async (server, path) =>
  (await (await server.get("/api/list", { path })).json()).entries.map(({ name }) => name);

/** Returns those of `paths` that the server serves, and expects /api/raw and /api/thumbnail to agree. */
async function filterServedPaths(server, paths) {
  const servedPaths = [];
  for (const path of paths) {
    const responses = [await server.get("/api/raw", { path }), await server.thumbnail(path)];
    expect(responses[0].status, path).toBe(responses[1].status);
    if (responses[0].status === 200) servedPaths.push(path);
  }
  return servedPaths;
}

test("serve denies dotfiles and application data in a home directory, unless hidden is set", async () => {
  const publicPaths = ["notes.txt", "Books/Library/a.txt", "Games/snap/rules.txt"];
  const hidden = [
    ".electrum/wallets/default",
    ".config/BraveSoftware/Cookies",
    "work/.token",
    "Library/Messages/chat.txt",
    "AppData/Roaming/a.txt",
    "snap/firefox/logins.txt",
    "backup/old laptop/APPDATA/a.txt",
  ];
  const credentials = [".ssh/config", ".config/gcloud/x.db", "Library/Keychains/a.txt"];
  const allPaths = [...publicPaths, ...hidden, ...credentials];
  const home = createTempDirectory(createTextFiles(...allPaths, "backup/old laptop/NTUSER.DAT"));
  symlinkSync(".electrum/wallets/default", join(home, "link.txt"));
  const server = await startServer(home);
  expect(await filterServedPaths(server, [...allPaths, "link.txt"])).toEqual(publicPaths);
  expect(await listNames(server, ".")).toEqual(["backup", "Books", "Games", "work", "notes.txt"]);
  expect((await server.thumbnail("work/.token")).error.message).toContain('"hidden"');

  const hiddenEnabledServer = await startServer(home, { settings: { hidden: true } });
  expect(await filterServedPaths(hiddenEnabledServer, allPaths)).toEqual([...publicPaths, ...hidden]);
  expect(await listNames(hiddenEnabledServer, "work")).toEqual([".token"]);
});

test("serve treats $HOME as a home directory without markers, and serves a root below a dot directory", async () => {
  const home = createTempDirectory(createTextFiles("snap/a.txt", ".local/share/pictures/a.txt"));
  expect(await filterServedPaths(await startServer(home, { env: { HOME: home } }), ["snap/a.txt"])).toEqual(
    [],
  );
  expect(await filterServedPaths(await startServer(join(home, ".local/share/pictures")), ["a.txt"])).toEqual([
    "a.txt",
  ]);
});

test("serve denies recycle bins and snapshots, which may contain copies of denied files", async () => {
  const bins = [
    "#recycle",
    "@Recycle",
    "$RECYCLE.BIN",
    ".Trash-1000",
    ".snapshots/1",
    ".zfs/snapshot/a",
    "@eaDir",
  ];
  const copies = bins.map((bin) => `${bin}/clients/contract.txt`);
  const root = createTempDirectory({
    ...createTextFiles(...copies, "a.txt"),
    "proofsheet.json": '{"deny": ["clients/*"]}',
  });
  const server = await startServer(root, { settings: { hidden: true } });
  expect(await filterServedPaths(server, copies)).toEqual([]);
  for (const path of bins) expect((await server.get("/api/list", { path })).status, path).toBe(403);
  expect(await listNames(server, ".")).toEqual(["a.txt"]);
});

test("a subdirectory's policy applies to its subtree, including symlinks and cached thumbnails", async () => {
  const [green, red] = await Promise.all(
    [GREEN, RED].map((color) => createSolidImage(color, 400, 300).png().toBuffer()),
  );
  const paths = ["a.bak", "top/a.txt", "d/a.bak", "d/e/a.bak", "d/top/a.txt", "d/e/top/a.txt"];
  const root = createTempDirectory({ ...createTextFiles(...paths), "p/1.png": red, "p/2.png": green });
  symlinkSync("d/a.bak", join(root, "link.txt"));
  symlinkSync("d/top", join(root, "linked"));
  const allPaths = [...paths, "link.txt", "linked/a.txt"];
  const server = await startServer(root);
  expect(await filterServedPaths(server, allPaths)).toEqual(allPaths);
  expect(await measureColorFraction((await server.thumbnail("p")).data, RED)).toBeGreaterThan(0.05);
  const events = (await server.get("/api/events", { path: "d/e" })).text();

  writeFiles(root, {
    "d/proofsheet.json": '{"deny": ["*.bak", "/top"]}',
    "p/proofsheet.json": '{"deny": ["1.png"]}',
  });
  expect(await filterServedPaths(server, [...allPaths, "d/proofsheet.json"])).toEqual([
    "a.bak",
    "top/a.txt",
    "d/e/top/a.txt",
  ]);
  expect(await listNames(server, "d")).toEqual(["e"]);
  expect(await measureColorFraction((await server.thumbnail("p")).data, RED)).toBe(0);
  expect(await events).toContain("event: reset");

  writeFiles(root, { "d/proofsheet.json": "{" });
  expect(await filterServedPaths(server, allPaths)).toEqual(["a.bak", "top/a.txt"]);
  expect(await listNames(server, ".")).toContain("d");
  expect((await (await server.get("/api/list", { path: "d" })).json()).message).toContain(
    "d/proofsheet.json",
  );
  rmSync(join(root, "d/proofsheet.json"));
  expect(await filterServedPaths(server, allPaths)).toEqual(allPaths);
});

test.each(["~/Private", "Private ", " Private", "a /Private", "$HOME/Private", "C:\\Private", "/"])(
  "the glob %j, which would match nothing, is quoted to the operator but not in HTTP errors",
  async (glob) => {
    const root = createTempDirectory(createTextFiles("Private/a.txt"));
    const service = await createService({ root, cacheDir: createTempDirectory() });
    writeFiles(root, { "proofsheet.json": JSON.stringify({ deny: ["*.bak", glob] }) });
    const response = await service.fetch(new Request("http://localhost/api/raw?path=Private/a.txt"));
    const { message } = await response.json();
    await service.close();
    expect([response.status, message]).toEqual([403, expect.stringContaining("glob 2")]);
    expect(message).not.toContain("Private");
    expect((await runCli(["serve", root, "--port", "0"])).stderr).toContain(JSON.stringify(glob));
    await expect(createService({ root: createTempDirectory(), deny: [glob] })).rejects.toThrow(
      JSON.stringify(glob),
    );
  },
);

test("globs accept Windows separators and a bracketed trailing space", async () => {
  const paths = ["clients/a.txt", "odd /a.txt", "odd/a.txt"];
  const root = createTempDirectory({
    ...createTextFiles(...paths),
    "proofsheet.json": JSON.stringify({ deny: ["clients\\a.txt", "odd[ ]"] }),
  });
  expect(await filterServedPaths(await startServer(root), paths)).toEqual(["odd/a.txt"]);
});

test("serve denies file system aliases, and serves real names of the same form", async () => {
  const aliases = [
    "Private./a.txt",
    "Private /a.txt",
    "notes.bak.",
    "ENV~1",
    "PRIVAT~1/a.txt",
    "notes.bak::$DATA",
  ];
  const realNames = ["draft~1.txt", "etc./a.txt", "10:30.txt"];
  const root = createTempDirectory(
    createTextFiles(...aliases, ...realNames, "Private/a.txt", "notes.bak", ".env"),
  );
  symlinkSync("notes.bak.", join(root, "link.txt"));
  const query = new URLSearchParams(aliases.map((path) => ["aliases", path.split("/")[0]]));
  const formats = [`${new URL("fat-aliases.js", import.meta.url)}?${query}`];
  const server = await startServer(root, { settings: { formats, deny: ["Private", "*.bak"] } });
  expect(await filterServedPaths(server, [...aliases, "link.txt", ...realNames])).toEqual(realNames);
});
