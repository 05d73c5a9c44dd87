import { setTimeout } from "node:timers/promises";
import { beforeAll, expect, test } from "vitest";
import { createQuadrantInput, createToneInput, encodeMedia, H264 } from "../media/clips.js";
import { startServer } from "../support/built.js";
import { createTempDirectory } from "../support/files.js";
import { BLUE, expectColor, GREEN, RED } from "../support/images.js";
import { openPage, waitForUnexpectedRequests } from "./browser.js";

/** Returns FFmpeg input arguments for a video that is red, green and blue, each for a third of `seconds`. */
function createThreeColorInput(seconds, size = "96x64") {
  const createColorFilter = (rgb, index) =>
    `color=0x${Buffer.from(rgb).toString("hex")}:${size}:5:d=${seconds / 3}[c${index}];`;
  return `-f lavfi -i ${[RED, GREEN, BLUE].map(createColorFilter).join("")}[c0][c1][c2]concat=3 ${createToneInput(seconds, 32_000)}`;
}

let root;
let server;
beforeAll(async () => {
  root = createTempDirectory({
    "plain.mp4": await encodeMedia("mp4", createThreeColorInput(9), H264),
    "phone.mov": await encodeMedia(
      "mov",
      createThreeColorInput(9),
      "-c:v libx265 -x265-params log-level=0 -c:a pcm_s16le",
    ),
    "film.mkv": await encodeMedia("mkv", createThreeColorInput(45), "-c:v libx264 -g 10 -c:a ac3"),
    "camcorder.mts": await encodeMedia("mts", createThreeColorInput(45), H264, "-g 5 -flags +ildct -c:a ac3"),
    "unusual.mkv": await encodeMedia("mkv", createThreeColorInput(9), "-c:v ffv1 -c:a flac"),
    "lossless.m4a": await encodeMedia("m4a", createToneInput(9), "-c:a alac"),
    "long.avi": await encodeMedia("avi", createThreeColorInput(90), "-c:a pcm_u8"),
    "large.avi": await encodeMedia(
      "avi",
      createQuadrantInput({ width: 640, height: 480, rate: 2, seconds: 12 }),
    ),
    "cut.mp4": (await encodeMedia("mp4", createThreeColorInput(3), H264)).subarray(0, 900),
  });
  server = await startServer(root);
});

const getPlayerState = (player) =>
  player.evaluate(({ paused, currentTime, readyState }) => ({ paused, currentTime, readyState }));

async function openPlayer(view, { url = server.url, ...options } = {}) {
  const page = await openPage(`${url}/?${new URLSearchParams({ view })}`, options);
  const player = page.locator("video, audio");
  await expect.poll(async () => (await getPlayerState(player)).readyState).toBeGreaterThan(1);
  await player.evaluate((element) => element.play());
  return { page, player };
}

const seekPlayer = (player, time) =>
  player.evaluate((element, time) => {
    element.currentTime = time;
    return new Promise((resolve) => element.addEventListener("seeked", () => resolve(), { once: true }));
  }, time);

const getFrameColor = (player) =>
  player.evaluate((video) => {
    const context = new OffscreenCanvas(1, 1).getContext("2d");
    context.drawImage(video, 0, 0, 1, 1);
    return [...context.getImageData(0, 0, 1, 1).data].slice(0, 3);
  });

/** Returns the dominant frequency of the player's audio, once its level reaches -45 dB. */
const measureFrequency = (player) =>
  player.evaluate(async (element) => {
    const context = new AudioContext();
    const analyzer = new AnalyserNode(context, { fftSize: 8192 });
    context.createMediaElementSource(element).connect(analyzer).connect(context.destination);
    const levels = new Float32Array(analyzer.frequencyBinCount);
    do {
      await new Promise((resolve) => window.setTimeout(resolve, 100));
      analyzer.getFloatFrequencyData(levels);
    } while (Math.max(...levels) < -45);
    return (levels.indexOf(Math.max(...levels)) * context.sampleRate) / analyzer.fftSize;
  });

const getRequestedRenditions = (page) => [
  ...new Set(page.getApiQueries("stream/segment.ts").map(({ rendition }) => rendition)),
];

test.each([
  ["plain.mp4", 9, []],
  ["phone.mov", 9, ["360", "sound"]],
  ["film.mkv", 45, ["copy", "sound"]],
  ["camcorder.mts", 45, ["360", "sound"]],
  ["unusual.mkv", 9, ["360", "sound"]],
])("the player plays %s with audio, and seeks", async (name, seconds, renditions) => {
  const { page, player } = await openPlayer(name);
  expect(Math.abs((await measureFrequency(player)) - 440)).toBeLessThan(15);
  await player.evaluate((video) => video.pause());
  for (const [fraction, color] of [
    [0.9, BLUE],
    [0.5, GREEN],
    [0.1, RED],
  ]) {
    await seekPlayer(player, fraction * seconds);
    await expect.poll(async () => expectColor(await getFrameColor(player), color, 40)).toBeUndefined();
  }
  expect(getRequestedRenditions(page).sort()).toEqual(renditions);
  const scripts = await page.evaluate(() => performance.getEntriesByType("resource").map(({ name }) => name));
  expect(scripts.some((url) => url.includes("/hls-"))).toBe(renditions.length > 0);
});

test("the player plays audio to its end under the token's cookie path", async () => {
  const tokenServer = await startServer(root, { settings: { token: "a-long-enough-token" } });
  const page = await openPage(`${tokenServer.url}/?token=a-long-enough-token&view=lossless.m4a`);
  const player = page.locator("audio");
  await expect.poll(async () => (await getPlayerState(player)).readyState).toBeGreaterThan(1);
  await player.evaluate((audio) => audio.play());
  expect(Math.abs((await measureFrequency(player)) - 440)).toBeLessThan(15);
  await seekPlayer(player, 8.5);
  await expect.poll(() => player.evaluate(({ ended }) => ended)).toBe(true);
});

test("the player falls back to streaming when canPlayType() is wrong", async () => {
  const mockCanPlayType = (page) =>
    page.addInitScript(() => Object.assign(HTMLMediaElement.prototype, { canPlayType: () => "maybe" }));
  const { page, player } = await openPlayer("unusual.mkv", { before: mockCanPlayType });
  await expect.poll(() => player.evaluate(({ videoWidth }) => videoWidth)).toBe(96);
  expect(page.getApiQueries("raw")).not.toEqual([]);
});

test("the player switches to a smaller rendition when segments are slow, and keeps its layout size", async () => {
  const delayRoute = (route) => setTimeout(1800).then(() => route.continue());
  const { page, player } = await openPlayer("large.avi", {
    before: (page) => page.route(/rendition=480&segment/, delayRoute),
  });
  await expect.poll(() => player.evaluate(({ videoHeight }) => videoHeight)).toBe(360);
  expect(getRequestedRenditions(page).filter(Number)).toEqual(["480", "360"]);
  expect(await player.boundingBox()).toMatchObject({ width: 640, height: 480 });
});

test("Space toggles playback, and closing the player stops segment requests", async () => {
  const { page, player } = await openPlayer("long.avi");
  for (const paused of [true, false]) {
    await page.keyboard.press("Space");
    expect(await getPlayerState(player)).toMatchObject({ paused });
  }
  await page.keyboard.press("Escape");
  await player.waitFor({ state: "detached" });
  const { length } = page.getApiQueries("stream/segment.ts");
  await waitForUnexpectedRequests(page);
  expect(page.getApiQueries("stream/segment.ts")).toHaveLength(length);
});

test("the player resumes at the same position after a server restart", async () => {
  const firstServer = await startServer(root);
  const { page, player } = await openPlayer("long.avi", { url: firstServer.url });
  await firstServer.stop();
  await player.evaluate((video) => Object.assign(video, { currentTime: 70 }));
  await page.getByText("This will play on when it is back").waitFor();
  await startServer(root, { args: ["--port", new URL(firstServer.url).port] });
  await expect.poll(async () => (await getPlayerState(player)).currentTime).toBeGreaterThan(70.2);
  expectColor(await getFrameColor(player), BLUE, 40);
  expect(await page.getByText("This will play on").count()).toBe(0);
});

test("the player shows an error for a truncated video", async () => {
  const page = await openPage(`${server.url}/?view=cut.mp4`);
  await page.locator("figcaption").getByText("truncated").waitFor();
});
