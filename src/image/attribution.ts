import type { Sharp } from "sharp";
import { escapeMarkup } from "../common/escape.ts";

/** An image's author and copyright notice. */
export interface Attribution {
  author?: string;
  copyright?: string;
}

/** Makes the attribution the only metadata that `image` writes. XMP supports any text, and older programs read EXIF. */
export function withAttribution(image: Sharp, { author, copyright }: Attribution): Sharp {
  const properties = [
    author && `<dc:creator><rdf:Seq><rdf:li>${escapeMarkup(author)}</rdf:li></rdf:Seq></dc:creator>`,
    copyright &&
      `<dc:rights><rdf:Alt><rdf:li xml:lang="x-default">${escapeMarkup(copyright)}</rdf:li></rdf:Alt></dc:rights>`,
  ];
  const xmp = [
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">',
    '<rdf:Description rdf:about="" xmlns:dc="http://purl.org/dc/elements/1.1/">',
    ...properties,
    "</rdf:Description></rdf:RDF></x:xmpmeta>",
  ];
  // libvips transliterates EXIF to ASCII, which works only for Latin text, and strips a trailing parenthesized part as
  // its own annotation.
  const tags = Object.entries({ Artist: author, Copyright: copyright })
    .filter(([, text]) => text && /^[\p{ASCII}\p{Script=Latin}\p{P}©®]+$/u.test(text))
    .map(([name, text]) => [name, `${text} (ASCII)`]);
  return image.withExif({ IFD0: Object.fromEntries(tags) }).withXmp(xmp.join(""));
}
