import sharp from "sharp";
import { expect, test } from "vitest";
import { renderThumbnail } from "../support/built.js";
import { measureContrast } from "../support/images.js";
import { convertWithLibreOffice, createOdf } from "./make-office.js";

const createFrame = (kind, y, text) =>
  `<draw:frame presentation:class="${kind}" presentation:style-name="pr" ${text ? "" : 'presentation:placeholder="true"'} svg:x="1cm" svg:y="${y}cm" svg:width="20cm" svg:height="5cm"><draw:text-box>${text && `<text:p>${text}</text:p>`}</draw:text-box></draw:frame>`;
const createDeck = (text) =>
  createOdf(
    "presentation",
    `<draw:page>${createFrame("title", 1, text)}${createFrame("outline", 7, "")}</draw:page>`,
    {
      automatic:
        '<style:style style:name="pr" style:family="presentation"><style:graphic-properties draw:fill="none" draw:stroke="none"/></style:style>',
    },
  );
const decks = { "empty.odp": createDeck(""), "filled.odp": createDeck("Harbour notes and tide tables") };

/** Excludes the slide's border, which is a gray line. */
async function measureSlideContrast(name, bytes) {
  const { data, width, height } = await renderThumbnail(name, bytes);
  return measureContrast(
    await sharp(data)
      .extract({ left: 4, top: 4, width: width - 8, height: height - 8 })
      .png()
      .toBuffer(),
  );
}

test.each(["odp", "pptx", "ppt"])("in %s, only a placeholder with text is rendered", async (extension) => {
  const convertedDecks = extension === "odp" ? decks : await convertWithLibreOffice(extension, decks);
  const [empty, filled] = Object.values(convertedDecks);
  expect(await measureSlideContrast(`a.${extension}`, empty)).toBeLessThan(0.5);
  expect(await measureSlideContrast(`a.${extension}`, filled)).toBeGreaterThan(2);
});
