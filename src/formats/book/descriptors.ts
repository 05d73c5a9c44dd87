import { GiB, MiB } from "../../common/units.ts";
import { zipDefaults } from "../archive/descriptors.ts";
import { isComic, isContentFile } from "../archive/names.ts";
import { defineExtensions, documentDefaults, type Format } from "../format.ts";

export const epub: Format = {
  ...zipDefaults,
  name: "epub",
  label: "EPUB books",
  extensions: defineExtensions("document", { "application/epub+zip": "epub" }),
  matches: async (sniff) => (await sniff.zipNames()).includes("META-INF/container.xml"),
  sample: "book.epub",
  load: () => import("./epub.ts"),
};

export const comic: Format = {
  ...zipDefaults,
  name: "comic",
  label: "CBZ comics, and ZIP archives of nothing but pictures",
  extensions: defineExtensions("archive", { "application/vnd.comicbook+zip": "cbz" }),
  matches: async (sniff) => isComic(await sniff.zipNames()),
  paged: true,
  sample: "comic.cbz",
  load: () => import("./comic.ts"),
};

export const fb2: Format = {
  ...documentDefaults,
  name: "fb2",
  label: "FictionBook",
  extensions: defineExtensions("document", { "application/x-fictionbook+xml": "fb2" }),
  version: 2,
  matches: ({ head, isText }) =>
    isText &&
    /^[^<]{0,16}(<[?!][^<]*)*<FictionBook[\s>]/.test(head.toString("latin1", 0, 1024).replaceAll("\0", "")),
  maxBytes: 64 * MiB,
  themed: true,
  sample: "book.fb2",
  load: async () => (await import("./fb2.ts")).fb2Decoder,
};

export const fbz: Format = {
  ...zipDefaults,
  name: "fbz",
  label: "Zipped FictionBook",
  extensions: defineExtensions("document", { "application/x-zip-compressed-fb2": "fbz" }),
  async matches(sniff) {
    // Online libraries add a description or a readme file. An archive with any other member is a collection.
    const [book = "", ...otherNames] = (await sniff.zipNames()).filter(
      (name) => isContentFile(name) && !/\.(fbd|txt|nfo|diz|url)$/i.test(name),
    );
    return /\.fb2$/i.test(book) && otherNames.length === 0;
  },
  sample: "book.fbz",
  load: async () => (await import("./fb2.ts")).fbzDecoder,
};

export const mobi: Format = {
  ...documentDefaults,
  name: "mobi",
  label: "Kindle books",
  extensions: defineExtensions("document", { "application/x-mobipocket-ebook": "mobi azw azw3 azw4 prc" }),
  version: 1,
  matches: ({ head, isText }) => !isText && head.toString("latin1", 60, 68) === "BOOKMOBI",
  maxBytes: 4 * GiB,
  themed: true,
  sample: "book.mobi",
  load: () => import("./mobi.ts"),
};
