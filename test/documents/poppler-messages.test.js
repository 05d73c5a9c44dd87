// Poppler's syntax errors quote names from the PDF.
import { expect, test } from "vitest";
import { renderThumbnail } from "../support/built.js";
import { measureContrast } from "../support/images.js";
import { createTextPdf, JAPANESE_FONT } from "./make-pdf.js";

test.each(["Missing language pack for", "Couldn't find a font for"])(
  "thumbnail draws a page that references an undefined XObject named %s",
  async (name) => {
    const pdf = createTextPdf(JAPANESE_FONT, [`<65e5> Tj /${name.replaceAll(" ", "#20")} Do <672c>`]);
    expect(await measureContrast((await renderThumbnail("a.pdf", pdf)).data)).toBeGreaterThan(10);
  },
);
