import { expect, test } from "vitest";
import { startServer } from "../support/built.js";
import { createTempDirectory } from "../support/files.js";
import { createNumberedFiles } from "../support/stubs.js";
import { openPage } from "./browser.js";
import { getVisibleThumbnails } from "./page.js";
import { startProxy } from "./proxy.js";

test("the first visit gets compressed responses, and the second downloads no thumbnail again", async () => {
  const proxy = await startProxy(
    await startServer(createTempDirectory(createNumberedFiles(40, "some text", "txt"))),
  );
  const waitUntilSettled = () =>
    expect.poll(async () => (await getVisibleThumbnails(page)).settled).toBe(true);
  const getResponses = (route) => proxy.responses.filter(({ pathname }) => pathname === route);
  const page = await openPage(`${proxy.url}/`);
  await waitUntilSettled();
  for (const route of ["/api/list", "/assets/app.js", "/assets/style.css"])
    expect(getResponses(route)[0].encoding, route).toBe("gzip");
  // Thumbnail requests long-poll, so a 202 occurs only on a very busy machine.
  const thumbnailResponses = getResponses("/api/thumbnail");
  expect(thumbnailResponses.filter(({ status }) => status === 202).length).toBeLessThan(
    thumbnailResponses.length / 2,
  );

  await page.goto(`${proxy.url}/empty`);
  proxy.responses.length = 0;
  await page.goto(`${proxy.url}/`);
  await waitUntilSettled();
  expect(new Set(getResponses("/api/thumbnail").map(({ status }) => status))).toEqual(new Set([304]));
  expect(getResponses("/assets/app.js")[0].status).toBe(304);
});
