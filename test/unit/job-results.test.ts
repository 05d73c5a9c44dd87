import sharp from "sharp";
import { describe, expect, test } from "vitest";
import { type PictureType, resolveImageSpec } from "../../src/common/image-spec.ts";
import { sanitizeMetadata } from "../../src/common/metadata.ts";
import type { Job, JobRunner } from "../../src/jobs/job.ts";
import { isWithinContentLimits } from "../../src/operations/content/limits.ts";
import { parseContentResult } from "../../src/operations/content/result.ts";
import { withResultValidation } from "../../src/operations/job-results.ts";
import { parseMetadataResult } from "../../src/operations/metadata/result.ts";
import { parseSegmentResult, parseStreamIndexResult } from "../../src/operations/stream/result.ts";
import { parseRenderResult } from "../../src/operations/thumbnail/result.ts";

/** IPC encodes this in a few bytes. */
const sparseArray = new Array(2 ** 32 - 1);

async function createImage(type: PictureType) {
  const size = { width: 16, height: 8 };
  const image = sharp({ create: { ...size, channels: 3, background: "red" } });
  return { ...size, type, data: await image.toFormat(type).toBuffer() };
}

const webp = await createImage("webp");
const jpeg = await createImage("jpeg");

describe("parseRenderResult", () => {
  const job = { specs: [resolveImageSpec({})] };
  const draftJob = { specs: [{ ...resolveImageSpec({}), acceptsDraft: true }] };

  test.each(["webp", "jpeg", "png", "avif"] as const)("accepts a requested %s", async (type) => {
    const image = await createImage(type);
    const { images } = parseRenderResult({ images: [image] }, { specs: [resolveImageSpec({ type })] });
    expect(images).toMatchObject([{ type, width: 16, height: 8 }]);
    expect(image.data.equals(images[0].data)).toBe(true);
  });

  test("accepts a JPEG as a requested draft", () => {
    expect(parseRenderResult({ images: [jpeg], isDraft: true }, draftJob).isDraft).toBe(true);
  });

  test("accepts an image that exceeds the box on an unconstrained side", () => {
    const specs = [resolveImageSpec({ width: 16 })];
    expect(parseRenderResult({ images: [{ ...webp, height: 8192 }] }, { specs }).images).toHaveLength(1);
  });

  test("drops the fields that would override those of a cache file", () => {
    const { images } = parseRenderResult({ images: [{ ...webp, etag: "a\r\nb", assets: [] }] }, job);
    expect(Object.keys(images[0])).toEqual(["data", "type", "width", "height"]);
  });

  test("copies an image that is a view of a much larger buffer", () => {
    const data = Buffer.concat([webp.data], 1_000_000).subarray(0, webp.data.length);
    const { images } = parseRenderResult({ images: [{ ...webp, data }] }, job);
    expect(images[0].data.buffer.byteLength).toBe(data.length);
  });

  test.each([
    ["null", null],
    ["no image", { images: [] }],
    ["an extra image", { images: [webp, webp] }],
    ["a sparse array of images", { images: sparseArray }],
    ["a sparse array of dependencies", { images: [webp], dependencies: sparseArray }],
    ["a dependency without a path", { images: [webp], dependencies: [{ path: 1 }] }],
    ["an unrequested draft", { images: [webp], isDraft: true }],
    ["another type", { images: [jpeg] }],
    ["the bytes of another type", { images: [{ ...jpeg, type: "webp" }] }],
    ["HTML", { images: [{ ...webp, data: Buffer.from("<script>alert(1)</script>") }] }],
    ["an array-like object", { images: [{ ...webp, data: { length: 2 ** 31 } }] }],
    ["more bytes than its size needs", { images: [{ ...webp, data: Buffer.concat([webp.data], 100_000) }] }],
    ["a width beyond the box", { images: [{ ...webp, width: 361 }] }],
    ["a width that is a string", { images: [{ ...webp, width: "16\r\nset-cookie: a=b" }] }],
    ["a height of 0", { images: [{ ...webp, height: 0 }] }],
  ])("rejects %s", (_, result) => {
    expect(() => parseRenderResult(result, job)).toThrow();
  });

  test("rejects a draft of a type that drafts do not have", async () => {
    const result = { images: [await createImage("png")], isDraft: true };
    expect(() => parseRenderResult(result, draftJob)).toThrow("invalid type");
  });
});

describe("parseMetadataResult", () => {
  const job = { format: "jpeg", location: false };
  const location = { latitude: 51.5, longitude: -0.1 };

  test("keeps valid fields, and drops those that the parent sets", () => {
    const metadata = { mime: "image/jpeg", width: 4, caption: "a\nb", location };
    const result = { ...metadata, format: "html", size: 1, error: {} };
    expect(parseMetadataResult(result, { ...job, location: true })).toStrictEqual(metadata);
  });

  test("accepts a scriptable MIME type that the format declares", () => {
    expect(parseMetadataResult({ mime: "text/html" }, { ...job, format: "html" }).mime).toBe("text/html");
  });

  test("accepts the output of sanitizeMetadata for invalid values", () => {
    const metadata = { title: Buffer.from("a"), width: "4", pages: -1, author: `\x1b${"a".repeat(3000)}` };
    const result = parseMetadataResult(sanitizeMetadata(metadata as object), job);
    expect(result).toStrictEqual({ author: "a".repeat(2000) });
  });

  test.each([
    ["an unrequested location", { location }],
    ["HTML for a JPEG", { mime: "TEXT/html" }],
    ["SVG for a JPEG", { mime: "image/svg+xml" }],
    ["a header in the MIME type", { mime: "image/jpeg\r\nset-cookie: a=b" }],
    ["a second MIME type", { mime: "image/jpeg,text/html" }],
    ["a terminal escape sequence", { title: "\x1b[2J" }],
    ["long text", { title: "a".repeat(2001) }],
    ["an object as text", { title: {} }],
    ["an infinite number", { pages: Infinity }],
  ])("rejects %s", (_, result) => {
    expect(() => parseMetadataResult(result, job)).toThrow();
  });
});

describe("parseContentResult", () => {
  const encodeBlock = (block: object) => ({
    json: JSON.stringify({ layout: "document", blocks: [{ nesting: [], ...block }] }),
  });
  const encodeSpan = (span: object) => encodeBlock({ kind: "paragraph", spans: [{ text: "a", ...span }] });
  const cell = { text: "a" };

  test.each([
    ["markup as text", encodeSpan({ text: "<script>", colour: "red", link: "HTTPS://example.com" })],
    ["a heading", encodeBlock({ kind: "paragraph", spans: [], level: 6, nesting: ["list", "quote"] })],
    ["code", encodeBlock({ kind: "code", lines: [[], [cell]], isOutput: true })],
    ["a plot", encodeBlock({ kind: "picture", mime: "image/png", base64: "AAAA" })],
    [
      "a table with a default alignment",
      encodeBlock({ kind: "table", table: { rows: [[cell]], hasHeader: true, alignsRight: [undefined] } }),
    ],
  ])("accepts %s", (_, result) => {
    expect(parseContentResult(result)).toEqual(result);
  });

  test.each([
    ["text that is not JSON", { json: "<html>" }],
    ["bytes", { json: Buffer.from('{"layout":"code","blocks":[]}') }],
    ["a class name in the layout", { json: '{"layout":"code viewer","blocks":[]}' }],
    ["a javascript: link", encodeSpan({ link: "javascript:alert(1)//https://" })],
    ["a link with a leading line", encodeSpan({ link: "javascript:\nhttps://a" })],
    ["a style in the color", encodeSpan({ colour: "red);position:fixed" })],
    ["an element as text", encodeSpan({ text: { type: "script", props: {} } })],
    ["a span without text", encodeSpan({ text: undefined })],
    ["an unknown field", encodeSpan({ html: "<b>" })],
    ["a tag name in the level", encodeBlock({ kind: "paragraph", spans: [], level: "tml" })],
    ["an unknown kind", encodeBlock({ kind: "html" })],
    ["an SVG", encodeBlock({ kind: "picture", mime: "image/svg+xml", base64: "" })],
    ["ragged rows", encodeBlock({ kind: "table", table: { rows: [[cell, cell], [cell]], hasHeader: true } })],
    ["millions of arrays", encodeBlock({ kind: "code", lines: Array(1_000_001).fill([]) })],
    ["more than 32 MiB", encodeSpan({ text: "a".repeat(2 ** 25) })],
  ])("rejects %s", (_, result) => {
    expect(() => parseContentResult(result)).toThrow();
  });

  test("does not count the delimiters inside strings", () => {
    expect(isWithinContentLimits(encodeSpan({ text: `"${",".repeat(2_000_001)}` }).json)).toBe(true);
  });
});

describe("parseStreamIndexResult", () => {
  const rendition = { name: "720", bitrate: 1000, segmentBoundaries: [0, 2, 3.5] };
  const video = { ...rendition, width: 1280, height: 720, frameRate: 29.97 };

  test("keeps only the fields of a stream index", () => {
    const audio = { ...rendition, name: "sound", channelCount: 2 };
    const result = { converted: [{ ...video, crf: 23 }], copied: undefined, audio };
    expect(parseStreamIndexResult(result)).toEqual({ converted: [video], audio });
  });

  test.each([
    ["a playlist line in the name", { name: "720\nhttps://example.com/" }],
    ["a playlist line in the bitrate", { bitrate: "1\nhttps://example.com/" }],
    ["an attribute in the width", { width: '1,URI="https://example.com/"' }],
    ["a sparse array of boundaries", { segmentBoundaries: sparseArray }],
    ["descending boundaries", { segmentBoundaries: [2, 0] }],
    ["an excessive duration", { segmentBoundaries: [0, 1e300] }],
  ])("rejects %s", (_, fields) => {
    expect(() => parseStreamIndexResult({ converted: [{ ...video, ...fields }] })).toThrow();
  });

  test.each([
    ["too many renditions", { converted: Array(9).fill(video) }],
    ["a sparse array of renditions", { converted: sparseArray }],
    [
      "an attribute in the channel count",
      { converted: [], audio: { ...rendition, channelCount: '2",URI="' } },
    ],
  ])("rejects %s", (_, result) => {
    expect(() => parseStreamIndexResult(result)).toThrow();
  });
});

describe("parseSegmentResult", () => {
  const packet = Buffer.concat([Buffer.of(0x47)], 188);

  test("accepts MPEG-TS packets", () => {
    const segment = Buffer.concat([packet, packet]);
    expect(parseSegmentResult({ segment, extra: 1 })).toEqual({ segment });
  });

  test.each([
    ["a string", "G".repeat(188)],
    ["a partial packet", packet.subarray(0, 100)],
    ["a packet without a sync byte", Buffer.concat([packet, Buffer.from("<html>")], 2 * 188)],
  ])("rejects %s", (_, segment) => {
    expect(() => parseSegmentResult({ segment })).toThrow("invalid");
  });
});

describe("withResultValidation", () => {
  const runWithResult = (job: object, result: unknown, options = {}) =>
    withResultValidation({
      run: async (_job, { parseResult } = {}) => parseResult?.(result),
    } as JobRunner).run(job as Job, options);

  test("selects the parser by the job's task", async () => {
    const job = { task: "render", specs: [resolveImageSpec({})] };
    await expect(runWithResult(job, { images: [webp] })).resolves.toMatchObject({ images: [{ width: 16 }] });
    await expect(runWithResult(job, { images: [jpeg] })).rejects.toThrow("invalid type");
  });

  test("rejects the result of an unknown task, unless the caller has a parser", async () => {
    await expect(runWithResult({ task: "other" }, 1)).rejects.toThrow("no result parser");
    await expect(runWithResult({ task: "other" }, 1, { parseResult: String })).resolves.toBe("1");
  });
});
