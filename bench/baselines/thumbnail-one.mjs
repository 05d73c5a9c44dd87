// Writes one thumbnail with sharp. Usage: node thumbnail-one.mjs INPUT OUTPUT
import { createRequire } from "node:module";

const sharp = createRequire(new URL("../../package.json", import.meta.url))("sharp");
await sharp(process.argv[2]).rotate().resize(360, 240, { fit: "inside" }).webp().toFile(process.argv[3]);
