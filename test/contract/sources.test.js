// Every format's sample renders the same from S3 and as an unnamed upload.
import { readFileSync } from "node:fs";
import { beforeAll, describe, expect, test } from "vitest";
import { inspect, thumbnail } from "../../dist/index.js";
import { builtInFormats } from "../../src/formats/table.ts";
import { useS3 } from "../s3/support.js";
import { getSamplePath } from "../support/files.js";
import { measureDifference } from "../support/images.js";

/** Only the file name distinguishes these formats from plain text. */
const NAME_DEPENDENT_FORMATS = ["table", "markdown", "notebook", "code"];

const s3Fixture = useS3();
let bucket;

beforeAll(async () => {
  const objects = builtInFormats.map(({ sample }) => [sample, readFileSync(getSamplePath(sample))]);
  bucket = await s3Fixture.s3.makeBucket(Object.fromEntries(objects));
});

describe.each(builtInFormats)("$name", ({ name, sample }) => {
  test("renders the same image from S3 and from an upload as from a path", async () => {
    const path = getSamplePath(sample);
    const expected = await thumbnail(path);
    const url = `${bucket.url}/${sample}`;
    for (const input of NAME_DEPENDENT_FORMATS.includes(name) ? [url] : [url, readFileSync(path)]) {
      const { format, data } = await thumbnail(input);
      expect([format, await measureDifference(data, expected.data)]).toEqual([name, 0]);
    }
    expect(await inspect(url)).toEqual(await inspect(path));
  });
});
