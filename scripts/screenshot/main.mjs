// Takes docs/screenshot.webp from the built package: node scripts/screenshot/main.mjs
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import sharp from "sharp";
import { createService } from "../../dist/index.js";
import { launchChromium } from "../chromium.mjs";
import { writeSampleFiles } from "./files.mjs";

const tempDirectory = await mkdtemp(join(tmpdir(), "proofsheet-screenshot-"));
const root = join(tempDirectory, "Summer trip");
const browser = await launchChromium();
const page = await browser.newPage({
  viewport: { width: 1240, height: 812 },
  deviceScaleFactor: 2,
  locale: "en-GB",
});
await writeSampleFiles(root, page);

const service = await createService({ root, cacheDir: join(tempDirectory, "cache") });
const server = createServer(service.listener).listen(0, "127.0.0.1");
try {
  await once(server, "listening");
  await page.goto(`http://127.0.0.1:${server.address().port}/`);
  await page.locator(".grid:not(:has(proofsheet-thumbnail:not([state=ready])))").waitFor();
  const output = fileURLToPath(new URL("../../docs/screenshot.webp", import.meta.url));
  await sharp(await page.screenshot({ animations: "disabled" }))
    .webp({ quality: 88, smartSubsample: true })
    .toFile(output);
} finally {
  await browser.close();
  server.close();
  await service.close();
  await rm(tempDirectory, { recursive: true });
}
