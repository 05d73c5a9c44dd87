import { execFile } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { promisify } from "node:util";
import iconv from "iconv-lite";
import { beforeAll, expect, test } from "vitest";
import { openPage } from "../browse/browser.js";
import { startServer } from "../support/built.js";
import { createTempDirectory, getSamplePath } from "../support/files.js";

const runProgram = promisify(execFile);
const TOKEN = "token-for-raw-tests";
const GERMAN = "Die Größe der Straße ändert sich für Müller täglich, schön wäre es. €\n";
const JAPANESE = "これは日本語の文章です。東京と京都の写真を表示します。\n".repeat(3);
const TEXTS = [
  ["utf8", GERMAN],
  ["cp1252", GERMAN],
  ["windows-1252", `${"plain line\n".repeat(3000)}${GERMAN}`],
  ["cp1251", "Съешь же ещё этих мягких французских булок, да выпей чаю.\n".repeat(3)],
  ["cp874", "นี่คือข้อความภาษาไทยสำหรับการทดสอบการแสดงผล\n".repeat(3)],
  ["cp949", "이것은 한국어 문장입니다. 서울과 부산의 사진을 보여 줍니다.\n".repeat(3)],
  ["shift_jis", JAPANESE],
  ["utf-16le", GERMAN],
  ["utf-16be", GERMAN],
];
const FILE_NAMES = [
  ["50% off; final.txt", "50% off; final.txt"],
  ['Größe "a\\b".txt', "Gro_e _a_b_.txt"],
];

let server;
beforeAll(async () => {
  const root = createTempDirectory({
    ...Object.fromEntries(TEXTS.map(([encoding, text]) => [`${encoding}.txt`, iconv.encode(text, encoding)])),
    ...Object.fromEntries(FILE_NAMES.map(([name]) => [name, "text"])),
    "digits.txt": "0123456789",
    "clip.mp4": readFileSync(getSamplePath("clip.mp4")),
    "page.mp4": '<!doctype html><script>document.title = "ran"</script>',
  });
  await runProgram("ffmpeg", ["-f", "lavfi", "-i", "sine=d=2", "tone.mp3"], { cwd: root });
  server = await startServer(root, { settings: { token: TOKEN } });
});

const getRawUrl = (path) => `${server.url}/api/raw?${new URLSearchParams({ path, token: TOKEN })}`;

test.each(TEXTS)("/api/raw labels %s text so that Chromium decodes it", async (encoding, text) => {
  const page = await openPage(getRawUrl(`${encoding}.txt`));
  expect((await page.locator("pre").textContent()).slice(-200)).toBe(text.slice(-200));
});

test.each(["clip.mp4", "tone.mp3"])("/api/raw plays %s in a tab, with scripts disabled", async (path) => {
  const page = await openPage(getRawUrl(path));
  await page.evaluate(() => {
    const video = document.querySelector("video");
    video.muted = true;
    video.play().catch(() => {});
  });
  await expect
    .poll(() => page.evaluate(() => document.querySelector("video").currentTime))
    .toBeGreaterThan(0);
  const title = await page.evaluate(() => {
    document.body.append(Object.assign(document.createElement("script"), { text: 'document.title = "ran"' }));
    return document.title;
  });
  expect(title).not.toBe("ran");
});

test("/api/raw gives a web page named .mp4 an opaque origin", async () => {
  const page = await openPage(getRawUrl("page.mp4"));
  expect(await page.evaluate(() => [origin, document.contentType])).toEqual(["null", "text/plain"]);
});

test("/api/raw evaluates preconditions in the order of RFC 9110", async () => {
  const fetchDigits = (headers) => fetch(getRawUrl("digits.txt"), { headers });
  expect((await fetchDigits({ "if-match": '"old"' })).status).toBe(412);
  await expect.poll(async () => (await fetchDigits()).headers.has("last-modified")).toBe(true);
  const { etag, "last-modified": date } = Object.fromEntries((await fetchDigits()).headers);
  const oldDate = "Sun, 06 Nov 1994 08:49:37 GMT";
  const range = "bytes=2-4";
  for (const [headers, expectedStatus] of [
    [{ "if-match": `"old", ${etag}`, range }, 206],
    [{ "if-match": "*" }, 200],
    [{ "if-match": `W/${etag}` }, 412],
    [{ "if-match": '"old"', "if-none-match": etag }, 412],
    [{ "if-match": etag, "if-unmodified-since": oldDate }, 200],
    [{ "if-unmodified-since": oldDate }, 412],
    [{ "if-unmodified-since": "Sunday, 06-Nov-94 08:49:37 GMT" }, 412],
    [{ "if-unmodified-since": "Sun Nov  6 08:49:37 1994" }, 412],
    [{ "if-unmodified-since": "1" }, 200],
    [{ "if-unmodified-since": date }, 200],
    [{ "if-none-match": "*" }, 304],
    [{ "if-none-match": `W/${etag}`, range }, 304],
    [{ "if-none-match": '"old"', "if-modified-since": date }, 200],
    [{ "if-modified-since": date }, 304],
    [{ "if-modified-since": oldDate }, 200],
    [{ "if-range": etag, range }, 206],
    [{ "if-range": date, range }, 206],
    [{ "if-range": oldDate, range }, 200],
  ])
    expect([headers, (await fetchDigits(headers)).status]).toEqual([headers, expectedStatus]);
});

test.each(FILE_NAMES)("/api/raw lets curl -OJ save %s as %s", async (name, expectedName) => {
  const cwd = createTempDirectory();
  await runProgram("curl", ["-sSOJ", "--noproxy", "*", getRawUrl(name)], { cwd });
  expect(readdirSync(cwd)).toEqual([expectedName]);
});
