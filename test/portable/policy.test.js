import { execSync } from "node:child_process";
import { join, toNamespacedPath } from "node:path";
import { expect, test } from "vitest";
import { startServer } from "../support/built.js";
import { createTempDirectory } from "../support/files.js";
import { onWindows } from "./support.js";

const token = "a-long-enough-token";
const DENIED_PATHS = ["Private stuff/a.txt", "notes.backup", ".env", "sub/own.txt", "cache/a.txt"];

test("/api/raw rejects every alternative spelling of a denied path", async () => {
  const baseDirectory = createTempDirectory({
    ...Object.fromEntries(DENIED_PATHS.map((path) => [`root/${path}`, "Secret"])),
    "root/open.txt": "Open",
    "root/draft~1.txt": "Open",
    "root/sub/proofsheet.json": '{ "deny": ["own.txt"] }',
    "outside/a.txt": "Secret",
  });
  const [root, outside] = [join(baseDirectory, "root"), join(baseDirectory, "outside/a.txt")];
  const settings = { token, deny: ["Private stuff", "*.backup"] };
  const server = await startServer(root, { settings, cacheDir: join(root, "cache") });
  const getStatus = async (path) => (await server.get("/api/raw", { path, token })).status;

  const spellings = [
    ...DENIED_PATHS.flatMap((path) => [
      path,
      path.toUpperCase(),
      path.replace("/", "\\"),
      `sub\\..\\${path}`,
    ]),
    ...[".", " ", ". .", "::$DATA", ":stream"].flatMap((suffix) => DENIED_PATHS.map((path) => path + suffix)),
    ...[".", " ", "::$INDEX_ALLOCATION"].flatMap((suffix) =>
      DENIED_PATHS.map((path) => path.replace("/", `${suffix}/`)),
    ),
    ...["PRIVAT~1/a.txt", "NOTES~1.BAC", "ENV~1", "sub/PROOFS~1.JSO"],
    ...DENIED_PATHS.map((path) => getShortPath(root, path)),
    ...[
      "..\\outside\\a.txt",

      outside,
      toNamespacedPath(outside),
      outside.replaceAll("\\", "/"),
    ],
    ...["C:", "C:open.txt", "\\open.txt", "NUL", "nul.txt", "CON", "CONIN$", "sub/COM1", "AUX .txt"],
  ];
  const statuses = await Promise.all(spellings.map(getStatus));
  expect(spellings.filter((_, index) => ![403, 404].includes(statuses[index]))).toEqual([]);
  expect(await Promise.all(["open.txt", "draft~1.txt"].map(getStatus))).toEqual([200, 200]);
  // The status does not reveal which files a denied directory contains.
  for (const directory of [getShortPath(root, "Private stuff"), "private STUFF"])
    expect(await getStatus(`${directory}/missing.txt`)).toBe(await getStatus(`${directory}/a.txt`));
  await server.stop();
});

/** Returns `path` with the 8.3 short names that the file system assigned to it. */
function getShortPath(root, path) {
  if (!onWindows) return path;
  const shortPath = execSync(`for %I in ("${join(root, path)}") do @echo %~sI`, { encoding: "utf8" });
  return shortPath.trim().split("\\").slice(-path.split("/").length).join("/");
}
