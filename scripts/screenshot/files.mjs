import { execFileSync } from "node:child_process";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { drawLandscape } from "./landscape.mjs";

const NOTES = `# Packing list

Six days, **four huts**, one lake warm enough to swim in.

## To carry
- Map and compass
- Rain shell, *always*
- Two spare batteries

> Leave before the clouds come up.
`;

const CODE = `import { readTrack } from "./gpx.ts";

/** Metres climbed along a track. */
export function ascent(file: string): number {
  const points = readTrack(file);
  let total = 0;
  for (const [i, point] of points.entries()) {
    const rise = point.ele - points[i - 1]?.ele;
    if (rise > 0) total += rise;
  }
  return Math.round(total);
}
`;

const STAGES = `Day,To,Km,Ascent,Hours
1,Larch Hut,12.4,860,4.5
2,Mirror Lake,15.1,640,5.0
3,High Saddle,9.8,1210,6.0
4,Pine Hollow,18.3,420,5.5
5,Red Dunes,14.6,310,4.0
6,The Coast,21.0,180,6.5
7,Lighthouse,8.2,90,2.0
8,Harbour,11.5,140,3.0
`;

/** Fills `root` with sample files of many formats. `page` prints the PDF. */
export async function writeSampleFiles(root, page) {
  const renderJpeg = (...scene) =>
    drawLandscape(...scene)
      .jpeg({ quality: 92 })
      .toBuffer();
  const renderBackground = async (...scene) =>
    `url(data:image/jpeg;base64,${(await renderJpeg(...scene)).toString("base64")}) center / cover`;
  const files = {
    "Blue hour.jpg": renderJpeg("night", 4, { lake: true }),
    "Dunes.webp": drawLandscape("desert", 3, { roughness: 0 }).webp({ quality: 95 }).toBuffer(),
    "First light.jpg": renderJpeg("dawn", 11),
    "High saddle.jpg": renderJpeg("noon", 8, { width: 1000, height: 1300, trees: true }),
    "Mirror lake.jpg": renderJpeg("dusk", 6, { lake: true }),
    "Packing list.md": NOTES,
    "ascent.ts": CODE,
    "Stages.csv": STAGES,
    "Journal.html": buildJournalHtml(await renderBackground("dawn", 21, { lake: true })),
  };
  const albums = { Alps: ["dawn", "noon", "night", "dusk"], Coast: ["noon", "dusk", "desert", "forest"] };
  for (const [album, paletteNames] of Object.entries(albums)) {
    for (const [index, paletteName] of paletteNames.entries()) {
      files[`${album}/${index}.jpg`] = renderJpeg(
        paletteName,
        30 + index,
        album === "Coast" ? { lake: true, roughness: 0.2 } : {},
      );
    }
  }
  await page.setContent(buildGuideHtml(await renderBackground("forest", 9, { trees: true })));
  files["Field guide.pdf"] = page.pdf({ width: "210mm", height: "280mm", printBackground: true });
  for (const [path, content] of Object.entries(files)) {
    await mkdir(dirname(join(root, path)), { recursive: true });
    await writeFile(join(root, path), await content);
  }

  const runFfmpeg = (args, name, input) =>
    execFileSync("ffmpeg", ["-v", "error", ...args, join(root, name)], { input });
  const frame = await renderJpeg("forest", 5, { trees: true, roughness: 0.6, width: 1600, height: 900 });
  runFfmpeg(
    ["-i", "-", "-vf", "zoompan=z=1+on/900:d=75:s=1280x720,format=yuv420p"],
    "Pine hollow.mp4",
    frame,
  );
  const audioExpression =
    "sin(2*PI*900*t)*(0.1+0.8*abs(sin(t*1.3)*sin(t*0.37+1)))*(0.35+0.65*abs(sin(t*7.1)*cos(t*2.9)))";
  runFfmpeg(["-f", "lavfi", "-i", `aevalsrc=${audioExpression}:d=12`], "Birdsong.flac");

  const source = join(dirname(root), "Slide show.fodp");
  await writeFile(
    source,
    buildSlidesXml(await renderJpeg("dusk", 14, { trees: true, width: 1600, height: 900 })),
  );
  const profile = `-env:UserInstallation=${pathToFileURL(join(dirname(root), "profile"))}`;
  execFileSync("soffice", [profile, "--headless", "--convert-to", "pptx", "--outdir", root, source]);
}

function buildJournalHtml(background) {
  const days = ["Into the larches", "Above the clouds", "Down to the sea"].map(
    (
      title,
      day,
    ) => `<div><small style="color: #c9506b">DAY ${day * 2 + 1}</small><h2 style="margin: 6px 0">${title}</h2>
      An early start, a long climb and a view worth every step.</div>`,
  );
  return `<!doctype html><body style="margin: 0; font: 24px sans-serif; color: #2b2550">
    <h1 style="margin: 0; padding: 150px 60px; font-size: 96px; color: #fff; background: ${background}">Trail journal</h1>
    <div style="display: flex; gap: 40px; padding: 50px 60px">${days.join("")}</div>`;
}

function buildGuideHtml(background) {
  return `<body style="margin: 0; font: 26px/1.5 serif; color: #0e3b2e">
    <div style="height: 560px; background: ${background}"></div>
    <div style="padding: 10px 70px"><h1 style="margin: 30px 0 10px; font-size: 84px">Field guide</h1>
    The trees, birds and stones of the high route, with a map for each day and notes on where to find water.</div>`;
}

function buildSlidesXml(jpeg) {
  const namespaces = Object.entries({
    office: "office",
    style: "style",
    text: "text",
    draw: "drawing",
    fo: "xsl-fo-compatible",
    svg: "svg-compatible",
  }).map(([prefix, name]) => `xmlns:${prefix}="urn:oasis:names:tc:opendocument:xmlns:${name}:1.0"`);
  return `<?xml version="1.0"?>
    <office:document ${namespaces.join(" ")} office:mimetype="application/vnd.oasis.opendocument.presentation">
    <office:automatic-styles>
      <style:page-layout style:name="wide"><style:page-layout-properties fo:page-width="28cm" fo:page-height="15.75cm"/></style:page-layout>
      <style:style style:name="box" style:family="graphic"><style:graphic-properties draw:fill="none" draw:stroke="none"/></style:style>
      <style:style style:name="title" style:family="text">
        <style:text-properties fo:font-family="Liberation Sans" fo:font-size="72pt" fo:font-weight="bold" fo:color="#ffffff"/>
      </style:style>
    </office:automatic-styles>
    <office:master-styles><style:master-page style:name="main" style:page-layout-name="wide"/></office:master-styles>
    <office:body><office:presentation><draw:page draw:master-page-name="main">
      <draw:frame svg:width="28cm" svg:height="15.75cm">
        <draw:image><office:binary-data>${jpeg.toString("base64")}</office:binary-data></draw:image>
      </draw:frame>
      <draw:frame draw:style-name="box" svg:x="2cm" svg:y="10.5cm" svg:width="25cm" svg:height="4cm">
        <draw:text-box><text:p><text:span text:style-name="title">Six days on foot</text:span></text:p></draw:text-box>
      </draw:frame>
    </draw:page></office:presentation></office:body></office:document>`;
}
