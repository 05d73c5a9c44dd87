// Smoke-tests each embedded engine with native code or WebAssembly, for environments where vitest is too slow.
import assert from "node:assert/strict";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import sharp from "sharp";
import { sync, thumbnail } from "../../dist/index.js";

const samples = new URL("../../samples/", import.meta.url);
const directory = mkdtempSync(join(tmpdir(), "proofsheet-smoke-"));
const options = { limits: { deadlineMs: { "*": 600_000 } } };

async function expectContent(name, image) {
  const { channels } = await sharp(image).stats();
  assert.ok(channels[0].stdev > 5, `${name} is blank.`);
  console.log(`ok on ${process.arch}: ${name}`);
}

try {
  for (const name of ["photo.jpg", "photo.heic", "picture.jxl", "page.pdf", "notes.txt"]) {
    cpSync(new URL(name, samples), join(directory, name));
    await expectContent(name, (await thumbnail(join(directory, name), options)).data);
  }
  cpSync(new URL("photo.jpg", samples), join(directory, "originals/photo.jpg"));
  await sync(join(directory, "originals"), join(directory, "derived"), options);
  await expectContent("sync", join(directory, "derived/photo.jpg/full.webp"));
} finally {
  rmSync(directory, { recursive: true });
}
