import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sync } from "../../dist/index.js";
import { runCli } from "../support/built.js";
import { createPhotos, createTrees } from "./trees.js";

test("sync reports that originals is a file", async () => {
  const { originals, derived } = createTrees(await createPhotos("a.jpg"));
  await expect(sync(join(originals, "a.jpg"), derived)).rejects.toThrow(/a\.jpg" is a file.*contains it/);
});

test.each(["https://127.0.0.1/photos", "gs://bucket/photos", "s3:/bucket/photos"])(
  "sync rejects %s as originals and as derived, and creates no directory",
  async (url) => {
    const { top, originals, derived } = createTrees(await createPhotos("a.jpg"));
    const { stderr } = await runCli(["sync", originals, url], { cwd: top });
    expect(readdirSync(top)).toEqual(["originals"]);
    expect(stderr).toMatch(/Expected a local path for derived, received a URL/);
    for (const value of [url, new URL(url)])
      await expect(sync(value, derived)).rejects.toMatchObject({
        code: "bad-request",
        message: expect.stringMatching(/for originals, received a URL.*s3:\/\/bucket\/prefix/),
      });
  },
);
