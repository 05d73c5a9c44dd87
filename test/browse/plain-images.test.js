// A single-page application shows plain <img> tags, and a second user signs in without a page load.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTempDirectory, repoRoot } from "../support/files.js";
import { BLUE, createSolidImage, measureColorFraction, RED } from "../support/images.js";
import { createHtmlHandler, createTestService, serveListener } from "../support/mounted.js";
import { openPage } from "./browser.js";

const guide = readFileSync(join(repoRoot, "docs/previews.md"), "utf8");
const guideUrl = /<img src="([^"]+)"/.exec(guide)[1].replace(/path=[^&]+/, "path=album");

const APPLICATION = `<body><script type="module">
  const urlBuilders = {
    guide: async (id) => "${guideUrl}".replace("USER_ID", id),
    async listing() {
      const { entries } = await (await fetch("/files/api/list")).json();
      return "/files/api/thumbnail?" + new URLSearchParams({ path: "album", v: entries[0].version });
    },
  };
  window.signIn = async (id, builderName) => {
    document.cookie = "user=" + id;
    const image = Object.assign(new Image(), { src: await urlBuilders[builderName](id) });
    await image.decode();
    document.body.replaceChildren(image);
  };
</script>`;

async function createAlbumService() {
  const [red, blue] = await Promise.all(
    [RED, BLUE].map((color) => createSolidImage(color, 600, 400).png().toBuffer()),
  );
  const root = createTempDirectory({
    "album/ann.png": red,
    "album/both.png": blue,
    "both.png": blue,
    "page.html": "<p>a",
  });
  const authorize = (request, path) => !path.includes("ann") || request.headers.get("cookie") === "user=ann";
  return createTestService(root, { basePath: "/files", authorize });
}

test.each(["guide", "listing"])(
  "an <img> with the %s's v parameter shows no image of the previous user",
  async (builderName) => {
    const service = await createAlbumService();
    const origin = await serveListener((request, response) =>
      (request.url.startsWith("/files/") ? service.listener : createHtmlHandler(APPLICATION))(
        request,
        response,
      ),
    );
    const page = await openPage(origin);
    const signIn = (id) => page.evaluate((args) => window.signIn(...args), [id, builderName]);
    await signIn("ann");
    expect(await measureColorFraction(await page.screenshot(), RED)).toBeGreaterThan(0.005);
    await signIn("bob");
    expect(await measureColorFraction(await page.screenshot(), RED)).toBe(0);
    expect(await measureColorFraction(await page.screenshot(), BLUE)).toBeGreaterThan(0.005);
  },
);

test("/api/list returns a per-user version only for directories and web pages", async () => {
  const service = await createAlbumService();
  async function listVersions(headers) {
    const response = await service.fetch(new Request("http://localhost/files/api/list", { headers }));
    return (await response.json()).entries.map(({ version }) => version);
  }
  const annVersions = await listVersions({ cookie: "user=ann" });
  expect(await listVersions({ cookie: "user=ann" })).toEqual(annVersions);
  for (const headers of [{ cookie: "user=bob" }, { cookie: "user=ann", authorization: "Bearer bob" }]) {
    const isEqual = (await listVersions(headers)).map((version, index) => version === annVersions[index]);
    expect(isEqual).toEqual([false, true, false]);
  }
});
