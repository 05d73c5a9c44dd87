// The lower bound for a no-op sync: stat each original and read its manifest.
import { readdirSync, readFileSync, statSync } from "node:fs";

const [originals, derived] = process.argv.slice(2);
let unchanged = 0;

function walkDirectory(directory) {
  for (const entry of readdirSync(`${originals}${directory}`, { withFileTypes: true })) {
    const path = `${directory}/${entry.name}`;
    if (entry.isDirectory()) walkDirectory(path);
    else {
      const { size, mtimeMs } = statSync(`${originals}${path}`);
      const { source } = JSON.parse(readFileSync(`${derived}${path}/manifest.json`, "utf8"));
      if (source.size === size && source.mtimeMs === mtimeMs) unchanged++;
    }
  }
}

walkDirectory("");
console.log(JSON.stringify({ unchanged }));
