import { expect, test } from "vitest";
import { createTempDirectory } from "../support/files.js";
import { createSolidImage, measureColorFraction, RED } from "../support/images.js";
import { createHtmlHandler, createTestService, serveListener } from "../support/mounted.js";
import { locateThumbnail, openPage } from "./browser.js";

const VIEWPORT = { width: 1200, height: 800 };

test.each([
  ["a wide image fills its container's width", [3000, 1000], "<div>", [1200, 400]],
  ["a tall image fills the viewport's height", [1000, 2000], "<div>", [400, 800]],
  ["a small image keeps its own size", [300, 200], "<div>", [300, 200]],
  ["a shrink-to-fit container grows with it", [1000, 2000], '<div style="float: left">', [400, 800]],
  [
    "the page's style takes precedence",
    [3000, 1000],
    "<style>[preview] { width: 600px }</style>",
    [600, 200],
  ],
])("<proofsheet-thumbnail preview>: %s", async (_title, imageSize, container, [width, height]) => {
  const service = await createTestService(
    createTempDirectory({
      "a.png": await createSolidImage(RED, ...imageSize)
        .png()
        .toBuffer(),
    }),
  );
  const markup = `<body style="margin: 0"><script type="module" src="/client.js"></script>
    ${container}<proofsheet-thumbnail path="a.png" preview></proofsheet-thumbnail>`;
  const origin = await serveListener((request, response) =>
    (request.url === "/" ? createHtmlHandler(markup) : service.listener)(request, response),
  );
  const page = await openPage(origin, { viewport: VIEWPORT });
  await expect
    .poll(() => locateThumbnail(page, "a.png", "ready").boundingBox())
    .toMatchObject({ width, height });
  const expectedFraction = (width * height) / (VIEWPORT.width * VIEWPORT.height);
  await expect
    .poll(async () => measureColorFraction(await page.screenshot(), RED))
    .toBeCloseTo(expectedFraction, 2);
});
