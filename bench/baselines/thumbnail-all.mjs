// Writes a thumbnail of each FILE with sharp. Usage: node thumbnail-all.mjs EFFORT OUT_DIR FILE...
import { availableParallelism } from "node:os";
import { basename, join } from "node:path";
import { sharp } from "../sharp.mjs";

const [effort, outDir, ...files] = process.argv.slice(2);
const pendingFiles = files.values();

async function processFiles() {
  for (const file of pendingFiles) {
    await sharp(file)
      .autoOrient()
      .resize(360, 240, { fit: "inside", withoutEnlargement: true })
      .webp({ quality: 80, effort: Number(effort) })
      .toFile(join(outDir, `${basename(file)}.webp`));
  }
}

// With two images in flight per core, no core waits for JavaScript.
await Promise.all(Array.from({ length: 2 * availableParallelism() }, processFiles));
