import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { renderThumbnail } from "../support/built.js";
import { createTempDirectory, getCasePath, getSamplePath } from "../support/files.js";
import {
  createQuadrantImage,
  createSolidImage,
  decodePixels,
  expectColor,
  expectQuadrants,
  measureColorFraction,
  measureContrast,
  measureDifference,
} from "../support/images.js";
import { repeatMarkup } from "./make-office.js";
import { MAGENTA, readDocumentFixture, startConnectionCounter } from "./support.js";

const drawing = readFileSync(getSamplePath("drawing.svg"), "utf8");
const diagram = readFileSync(getSamplePath("diagram.svg"), "utf8");
const withSizeAttributes = (attributes) => drawing.replace('viewBox="0 0 60 40"', attributes);
const appendContent = (svg, content) => svg.replace("</svg>", `${content}</svg>`);
const noBrowser = { programs: { chromium: "/nowhere/chromium" } };

test.each([
  ["tiny", withSizeAttributes('width="6" height="4" viewBox="0 0 60 40"')],
  [
    "smaller than a pixel",
    withSizeAttributes('viewBox="0 0 .3 .2"').replaceAll('"30"', '".15"').replaceAll('"20"', '".1"'),
  ],
  ["huge", withSizeAttributes('width="6000000" height="4000000" viewBox="0 0 60 40"')],
  ["sized in percent", withSizeAttributes('width="100%" height="100%" viewBox="0 0 60 40"')],
  ["sized in mixed units", withSizeAttributes(`width='3in' height = "144" viewBox="0,0, 60,40"`)],
  ["without a viewBox", withSizeAttributes('width="60px" height="40px"')],
  [
    "sized by its style",
    withSizeAttributes('width="9" height="90" style="width:60px;height:40px" viewBox="0 0 60 40"'),
  ],
  [
    "preceded by a commented-out svg element",
    `<!-- <svg width="1" height="9"> -->${withSizeAttributes('width="6" height="4" viewBox="0 0 60 40"')}`,
  ],
  [
    "sized by a style sheet",
    appendContent(
      withSizeAttributes('width="9" height="90" viewBox="0 0 60 40"'),
      "<style>svg{width:60px;height:40px}</style>",
    ),
  ],
  ["without a size", withSizeAttributes("")],
  ["without a namespace", drawing.replace(/xmlns="[^"]*"/, "")],
  ["preceded by a long comment", `\n<?xml version="1.0"?>\n<!-- ${"licence ".repeat(3000)} -->${drawing}`],
  ["in UTF-16", Buffer.from(`\ufeff<?xml version="1.0" encoding="UTF-16"?>${drawing}`, "utf16le")],
  ["packed", gzipSync(drawing)],
  ["with a hyperlink", drawing.replace("<rect", '<a href="https://example.invalid/"><g/></a><rect')],
  [
    "from Illustrator",
    `<!DOCTYPE svg PUBLIC "-//W3C//DTD SVG 1.1//EN" "svg11.dtd" [<!ENTITY ns_svg "http://www.w3.org/2000/svg"><!ENTITY ns_ai "urn:ai">]>${appendContent(drawing, '<foreignObject requiredExtensions="&ns_ai;"><i:pgfRef xmlns:i="&ns_ai;"/></foreignObject>').replace(/xmlns="[^"]*"/, 'xmlns="&ns_svg;"')}`,
  ],
])("an SVG that is %s fills the box without a browser", async (_name, svg) => {
  const image = await renderThumbnail("a.svg", svg, noBrowser);
  expect(image).toMatchObject({ width: 360, height: 240 });
  await expectQuadrants(image.data);
});

test("a rounded SVG size leaves no transparent edge, and a viewBox keeps its aspect ratio", async () => {
  const page =
    '<svg width="210mm" height="297mm" viewBox="0 0 210 297"><rect width="210" height="297" fill="#f0f"/></svg>';
  const pixels = await decodePixels((await renderThumbnail("a.svg", page)).data);
  expect([pixels.at(0, 0), pixels.at(0.999, 0.999)].map((pixel) => pixel[3] ?? 255)).toEqual([255, 255]);
  const { data } = await renderThumbnail("a.svg", page.replace('width="210mm"', 'width="420mm"'));
  expect(await measureColorFraction(data, MAGENTA)).toBeCloseTo(0.5, 1);
});

test("SVG transparency is preserved", async () => {
  const { data } = await renderThumbnail("a.svg", withSizeAttributes('viewBox="0 0 120 80"'));
  expect((await decodePixels(data)).at(0.9, 0.9)[3]).toBe(0);
});

test("an SVG with an embedded image over 10 MB is rendered", async () => {
  const png = await createQuadrantImage(2400, 1600).png({ compressionLevel: 0 }).toBuffer();
  const svg = `<svg viewBox="0 0 3 2"><image width="3" height="2" xlink:href="data:image/png;base64,${png.toString("base64")}"/></svg>`;
  await expectQuadrants((await renderThumbnail("a.svg", svg)).data);
});

test("an SVG in ISO-8859-1 renders the same as in UTF-8", async () => {
  const svg = appendContent(drawing, '<text y="20" font-size="6">Größe à côté</text>');
  const legacy = Buffer.from(`<?xml version="1.0" encoding="ISO-8859-1"?>${svg}`, "latin1");
  expect(
    await measureDifference(
      (await renderThumbnail("a.svg", legacy)).data,
      (await renderThumbnail("a.svg", svg)).data,
    ),
  ).toBe(0);
});

test("HTML labels in an SVG foreignObject are rendered", async () => {
  const image = await renderThumbnail("a.svg", readFileSync(getCasePath("foreign-object.svg")));
  expect(image).toMatchObject({ width: 360, height: 144 });
  expect(await measureContrast(image.data)).toBeGreaterThan(20);
  await expectQuadrants(
    (await renderThumbnail("a.svgz", gzipSync(diagram.replace("Red", "Red&nbsp;<br>")))).data,
  );
});

test.each([drawing, diagram])("SVG rendering reads no other file and sends no request (%#)", async (svg) => {
  const png = await createSolidImage(MAGENTA).png().toBuffer();
  const others = { "a.png": png, "a.css": "* { fill: #f0f !important; background: #f0f !important }" };
  const connectionCounter = await startConnectionCounter(png);
  const links = ["", `file://${createTempDirectory(others)}/`, `${connectionCounter.url}/`].map(
    (baseUrl) =>
      `<image width="300" height="200" href="${baseUrl}a.png"/><style>@import "${baseUrl}a.css";</style>`,
  );
  const { data } = await renderThumbnail("a.svg", appendContent(svg, links.join("")), {
    siblingFiles: others,
    sandbox: "off",
  });
  expect(await measureColorFraction(data, MAGENTA)).toBe(0);
  expect(connectionCounter.connections).toBe(0);
});

test("SVG rendering ignores XInclude and rejects an external entity", async () => {
  const url = `file://${join(createTempDirectory({ "a.xml": '<rect xmlns="http://www.w3.org/2000/svg" width="99" height="99" fill="#f0f"/>' }), "a.xml")}`;
  const include = `<xi:include xmlns:xi="http://www.w3.org/2001/XInclude" href="${url}"><xi:fallback/></xi:include>`;
  await expectQuadrants(
    (await renderThumbnail("a.svg", appendContent(drawing, include), { sandbox: "off" })).data,
  );
  const entity = `<!DOCTYPE svg [<!ENTITY a SYSTEM "${url}">]>${appendContent(drawing, "&a;")}`;
  await expect(renderThumbnail("a.svg", entity)).rejects.toMatchObject({ code: "corrupt" });
});

test.each([
  [
    "nested entities",
    `<!DOCTYPE svg [<!ENTITY e0 "ha">${repeatMarkup(12, (n) => `<!ENTITY e${n + 1} "${`&e${n};`.repeat(10)}">`)}]>${appendContent(drawing, "<text>&e12;</text>")}`,
  ],
  [
    "many references to one entity",
    `<!DOCTYPE svg [<!ENTITY e "${"ha".repeat(50_000)}">]>${appendContent(drawing, `<text>${"&e;".repeat(50_000)}</text>`)}`,
  ],
  ["gzip compression", gzipSync(appendContent(drawing, " ".repeat(2_000_000)))],
])("an SVG expansion bomb using %s is rejected as too-large", async (_name, svg) => {
  await expect(renderThumbnail("a.svg", svg, { limits: { archiveEntryBytes: "1M" } })).rejects.toMatchObject({
    code: "too-large",
  });
});

test("a truncated SVG is rejected as corrupt", async () => {
  await expect(renderThumbnail("a.svg", drawing.slice(0, 150))).rejects.toMatchObject({ code: "corrupt" });
});

const wrapInSvg = (content) => `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 60 40">${content}</svg>`;
const createHalfRect = (attributes) => `<rect width="30" height="40" ${attributes}/>`;
const createEmbeddedImage = async (declaredMime, type) =>
  `<image width="30" height="40" href="data:${declaredMime};base64,${(await createSolidImage(MAGENTA, 30, 40).toFormat(type).toBuffer()).toString("base64")}"/>`;

test.each([
  ["a CSS variable", `<style>:root{--a:#f0f}rect{fill: var(--a)}</style>${createHalfRect("")}`],
  ["light-dark()", createHalfRect('fill="light-dark(#f0f, #000)"')],
  ["oklch()", createHalfRect('style="fill:oklch(0.7017 0.3225 328.36)"')],
  ["color-mix()", createHalfRect('fill="color-mix(in srgb, #f0f, #f0f)"')],
  ["a WebP", await createEmbeddedImage("image/webp", "webp")],
  ["a JPEG declared as PNG", await createEmbeddedImage("image/png", "jpeg")],
])("an SVG with %s is rendered by the browser on a transparent background", async (_name, content) => {
  const { data } = await renderThumbnail("a.svg", wrapInSvg(content));
  expect(await measureColorFraction(data, MAGENTA)).toBeCloseTo(0.5, 1);
  expect((await decodePixels(data)).data.at(-1)).toBe(0);
  await expect(renderThumbnail("a.svg", wrapInSvg(content), noBrowser)).rejects.toMatchObject({
    code: "converter-missing",
  });
});

test("an SVG's embedded font is used, and an embedded PNG needs no browser", async () => {
  const { at } = await decodePixels(
    (await renderThumbnail("a.svg", readDocumentFixture("embedded-font.svg"))).data,
  );
  expectColor(at(0.7, 0.5), [200, 60, 40], 25);
  const { data } = await renderThumbnail(
    "a.svg",
    wrapInSvg(await createEmbeddedImage("image/png", "png")),
    noBrowser,
  );
  expect(await measureColorFraction(data, MAGENTA)).toBeCloseTo(0.5, 1);
});
