import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { repoRoot } from "../support/files.js";
import { createPhotos, createSyncedTrees } from "../sync/trees.js";

const NAMES_BY_URL = {
  "50% off.jpg": "50% off.jpg",
  "50%25%20off.jpg": "50% off.jpg",
  "100%%20東京.jpg": "100% 東京.jpg",
  "a%20b.jpg": "a%20b.jpg",
  "R #1?.jpg": "R #1?.jpg",
  "R%20%231%3F.jpg?v=2#top": "R #1?.jpg",
  "caf\u00e9.jpg": "cafe\u0301.jpg",
  "the\u0301.jpg": "th\u00e9.jpg",
};

test("the Markdown recipe finds an original by its encoded or literal name, in either Unicode form", async () => {
  const { top } = await createSyncedTrees(await createPhotos(...new Set(Object.values(NAMES_BY_URL))));
  mkdirSync(join(top, "node_modules"));
  symlinkSync(repoRoot, join(top, "node_modules/proofsheet"));
  symlinkSync(join(repoRoot, "node_modules/marked"), join(top, "node_modules/marked"));
  const [, recipe] = /### Markdown.*?```js\n(.*?)```/s.exec(
    readFileSync(join(repoRoot, "docs/site.md"), "utf8"),
  );
  const markdown = Object.keys(NAMES_BY_URL).map((url) => `![](</originals/${url}>)`);
  const input = recipe.replace(/"!\[.*"/, () => JSON.stringify(markdown.join("\n")));
  const html = execFileSync(process.execPath, ["--input-type=module"], { cwd: top, input, encoding: "utf8" });
  const names = [...html.matchAll(/ src="\/derived\/([^/]+)/g)].map(([, name]) => decodeURIComponent(name));
  expect(names).toEqual(Object.values(NAMES_BY_URL));
});
