// The package's own sharp. A plain import from this directory would resolve to the copy that a baseline package
// installs.
import { createRequire } from "node:module";

export const sharp = createRequire(new URL("../package.json", import.meta.url))("sharp");
