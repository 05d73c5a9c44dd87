import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { createTempDirectory, repoRoot } from "../support/files.js";
import {
  BLUE,
  createQuadrantImage,
  createSolidImage,
  expectQuadrants,
  GREEN,
  measureColorFraction,
} from "../support/images.js";
import { locateThumbnail, openPage, readDisplayedImage } from "./browser.js";

let example;
let guestUrl;
let ownerUrl;

beforeAll(async () => {
  const root = createTempDirectory({
    "photo.png": await createQuadrantImage().png().toBuffer(),
    "trip/sea.png": await createSolidImage(BLUE, 600, 400).png().toBuffer(),
    "private/diary.png": await createSolidImage(GREEN, 600, 400).png().toBuffer(),
  });
  const home = createTempDirectory();
  example = spawn(process.execPath, [join(repoRoot, "examples/mounted.mjs"), root, "0"], {
    env: { ...process.env, HOME: home, XDG_CACHE_HOME: home },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const [stdoutChunk] = await once(example.stdout, "data");
  [guestUrl, ownerUrl] = String(stdoutChunk).match(/http:\S+/g);
});
afterAll(() => example.kill("SIGKILL"));

const getEntryPaths = (page) =>
  page.locator("#entries > *").evaluateAll((elements) => elements.map(({ path }) => path));

test("examples/mounted.mjs shows a guest everything except the private directory", async () => {
  const page = await openPage(guestUrl);
  await expectQuadrants(await readDisplayedImage(locateThumbnail(page, "photo.png")));
  expect(
    await measureColorFraction(await readDisplayedImage(locateThumbnail(page, "trip")), BLUE),
  ).toBeGreaterThan(0.2);
  await locateThumbnail(page, ".", "ready").waitFor();
  expect(await getEntryPaths(page)).toEqual(["trip", "photo.png"]);
  for (const route of ["thumbnail", "preview", "raw"]) {
    expect((await fetch(`${guestUrl}files/api/${route}?path=private/diary.png`)).status).toBe(403);
  }
});

test("examples/mounted.mjs shows the owner the private directory", async () => {
  const page = await openPage(ownerUrl);
  expect(
    await measureColorFraction(await readDisplayedImage(locateThumbnail(page, "private")), GREEN),
  ).toBeGreaterThan(0.2);
  expect(await getEntryPaths(page)).toEqual(["private", "trip", "photo.png"]);
});

test("examples/mounted.mjs serves the browse page under its prefix, with or without a trailing slash", async () => {
  const page = await openPage(`${guestUrl}files`);
  await page.getByRole("option", { name: "trip" }).click();
  await locateThumbnail(page, "trip/sea.png", "ready").waitFor();
  expect(page.url()).toBe(`${guestUrl}files?path=trip`);
  await page.goto(`${guestUrl}files/?path=private`);
  await page.getByText("Access to this folder is denied").waitFor();
});

test("examples/mounted.mjs exits with status 0 on SIGTERM", async () => {
  example.kill("SIGTERM");
  expect(await once(example, "exit")).toEqual([0, null]);
});
