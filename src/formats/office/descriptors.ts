import { GiB, MiB } from "../../common/units.ts";
import { TYPICAL_OFFICE_MEMORY_BYTES } from "../../engines/libreoffice/request.ts";
import { zipDefaults } from "../archive/descriptors.ts";
import { listIworkPreviewNames } from "../archive/names.ts";
import { defineExtensions, type Format, type Sniff } from "../format.ts";
import { detectImportKind, drawings, type ImportKind, legacyDocuments } from "./imports.ts";
import { isFlat, isRawOfficeStream } from "./signatures.ts";

const OOXML = "application/vnd.openxmlformats-officedocument";
const ODF = "application/vnd.oasis.opendocument";
const SUN = "application/vnd.sun.xml";

export const office: Format = {
  name: "office",
  label: "Word, Excel, PowerPoint, OpenDocument and RTF",
  extensions: {
    ...defineExtensions("document", {
      [`${OOXML}.wordprocessingml.document`]: "docx",
      [`${OOXML}.wordprocessingml.template`]: "dotx",
      "application/vnd.ms-word.document.macroenabled.12": "docm",
      "application/vnd.ms-word.template.macroenabled.12": "dotm",
      "application/msword": "doc dot",
      "application/rtf": "rtf",
      [`${ODF}.text`]: "odt",
      [`${ODF}.text-flat-xml`]: "fodt",
      [`${ODF}.text-template`]: "ott",
      [`${ODF}.graphics`]: "odg",
      [`${ODF}.graphics-flat-xml`]: "fodg",
      [`${ODF}.graphics-template`]: "otg",
      [`${SUN}.writer`]: "sxw",
      [`${SUN}.draw`]: "sxd",
    }),
    ...defineExtensions("table", {
      [`${OOXML}.spreadsheetml.sheet`]: "xlsx",
      [`${OOXML}.spreadsheetml.template`]: "xltx",
      "application/vnd.ms-excel.sheet.macroenabled.12": "xlsm",
      "application/vnd.ms-excel.template.macroenabled.12": "xltm",
      "application/vnd.ms-excel.sheet.binary.macroenabled.12": "xlsb",
      "application/vnd.ms-excel": "xls xlt",
      [`${ODF}.spreadsheet`]: "ods",
      [`${ODF}.spreadsheet-flat-xml`]: "fods",
      [`${ODF}.spreadsheet-template`]: "ots",
      [`${SUN}.calc`]: "sxc",
    }),
    ...defineExtensions("slides", {
      [`${OOXML}.presentationml.presentation`]: "pptx",
      [`${OOXML}.presentationml.slideshow`]: "ppsx",
      [`${OOXML}.presentationml.template`]: "potx",
      "application/vnd.ms-powerpoint.presentation.macroenabled.12": "pptm",
      "application/vnd.ms-powerpoint.slideshow.macroenabled.12": "ppsm",
      "application/vnd.ms-powerpoint.template.macroenabled.12": "potm",
      "application/vnd.ms-powerpoint": "ppt pps pot",
      [`${ODF}.presentation`]: "odp",
      [`${ODF}.presentation-flat-xml`]: "fodp",
      [`${ODF}.presentation-template`]: "otp",
      [`${SUN}.impress`]: "sxi",
    }),
  },
  version: 6,
  matches: isOffice,
  maxBytes: 2 * GiB,
  deadlineMs: 60_000,
  memory: TYPICAL_OFFICE_MEMORY_BYTES,
  programs: ["soffice"],
  workerType: "office",
  paged: true,
  sample: "letter.docx",
  load: () => import("./decoder.ts"),
};

export const drawing: Format = {
  ...createImportDescriptor(drawings),
  name: "drawing",
  version: 2,
  label: "Visio, EMF, WMF, Publisher and other drawings",
  sample: "flow.vsdx",
};

export const legacy: Format = {
  ...createImportDescriptor(legacyDocuments),
  name: "legacy",
  label: "WordPerfect, Works, Lotus and other older documents",
  sample: "minutes.wpd",
};

export const iwork: Format = {
  ...zipDefaults,
  name: "iwork",
  label: "Keynote, Pages and Numbers",
  extensions: {
    ...defineExtensions("document", { "application/vnd.apple.pages": "pages" }),
    ...defineExtensions("table", { "application/vnd.apple.numbers": "numbers" }),
    ...defineExtensions("slides", { "application/vnd.apple.keynote": "key" }),
  },
  version: 2,
  matches: async (sniff) => listIworkPreviewNames(await sniff.zipNames()).length > 0,
  themed: false,
  sample: "report.pages",
  load: () => import("./iwork.ts"),
};

/** Caches the detection result that both import formats need, so that a compound file's directory is read once. */
const importCache = new WeakMap<Sniff, Promise<ImportKind | undefined>>();

function createImportDescriptor(kinds: ImportKind[]): Format {
  return {
    ...office,
    extensions: Object.assign({}, ...kinds.map(({ extensions }) => extensions)),
    version: 1,
    async matches(sniff) {
      if (!importCache.has(sniff)) importCache.set(sniff, detectImportKind(sniff));
      return kinds.includes((await importCache.get(sniff)) as ImportKind);
    },
    maxBytes: 256 * MiB,
  };
}

async function isOffice({ head, isText, type, extension, zipNames }: Sniff): Promise<boolean> {
  // Installers and mail are compound files too, and are rejected without a job.
  if (type === "cfb") return !["msi", "msp", "msg", "db"].includes(extension);
  if (/^(\xef\xbb\xbf)?\s*\{\\rtf/.test(head.toString("latin1", 0, 64))) return true;
  if (isRawOfficeStream(head) || (isText && isFlat(head.toString("latin1")))) return true;
  // Unrecognized data with an Office extension is reported as `corrupt`, not `unsupported`.
  if (type !== "zip") return !isText && !type && Object.hasOwn(office.extensions, extension);
  const names = await zipNames();
  const hasMember = (pattern: RegExp) => names.some((name) => pattern.test(name));
  return (
    (hasMember(/^\[Content_Types\]\.xml$/i) && hasMember(/^(word|xl|ppt)[/\\]/i)) ||
    (hasMember(/^(content\.xml|encrypted-package)$/) && hasMember(/^META-INF\/manifest\.xml$/))
  );
}
