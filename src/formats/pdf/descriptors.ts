import { GiB } from "../../common/units.ts";
import { defineExtensions, documentDefaults, type Format, type Sniff } from "../format.ts";
import { isAmbiguousExtension } from "../web/descriptors.ts";

export const pdf: Format = {
  ...documentDefaults,
  name: "pdf",
  label: "PDF and Illustrator",
  extensions: defineExtensions("pdf", { "application/pdf": "pdf ai" }),
  version: 3,
  matches: isPdf,
  maxBytes: 16 * GiB,
  programs: ["pdftoppm"],
  packages: ["@embedpdf/pdfium"],
  paged: true,
  sample: "page.pdf",
  load: () => import("./decoder.ts"),
};

function isPdf({ head, isText, type, extension }: Sniff): boolean {
  const headerOffset = head.indexOf("%PDF-");
  // Some web applications prepend a byte order mark to every response.
  const followsBom = head.toString("latin1", 0, 8) === "\xef\xbb\xbf%PDF-";
  if (headerOffset === 0 || followsBom || (extension === "pdf" && !isText && !type)) return true;
  // Mail and web servers leave stray bytes before the header. Text that only quotes a header has a different extension.
  const allowsPrefix = isText ? isAmbiguousExtension(extension) : !type;
  if (headerOffset < 0 || !allowsPrefix) return false;
  return /%PDF-\d\.\d[\s\S]*\d\s+obj/.test(head.toString("latin1", headerOffset));
}
