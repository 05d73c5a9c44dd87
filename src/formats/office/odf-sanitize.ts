import { posix } from "node:path";
import { unescape as percentDecode } from "node:querystring";
import {
  type ElementEdit,
  findTags,
  getAttribute,
  getLeadingText,
  rewriteXml,
  scanXml,
  type Tag,
} from "../../parsers/xml.ts";
import { canFetchData } from "./document.ts";
import type { Package } from "./package.ts";

export const MANIFEST = "META-INF/manifest.xml";

/** Whether `href` refers to an image, or an object, inside the package. */
type InternalHrefPredicate = (href: string, isObject: boolean) => boolean;

/** Elements that load external data, run code, or hold comments or tracked changes. */
const droppedElements = new Set([
  ...["object-ole", "plugin", "applet", "floating-frame", "font-face-src", "template", "auto-reload"],
  ...["section-source", "table-source", "cell-range-source", "dde-source", "dde-links"],
  ...["dde-connection-decls", "database-ranges", "data-pilot-tables", "data-mappings", "connection-resource"],
  ...["model", "scripts", "script", "event-listeners", "events", "annotation", "annotation-end", "notes"],
  ...["tracked-changes", "change", "change-start", "change-end"],
]);
/** Fields that would be recomputed from the copy, which has a different name and may have fewer pages. */
const staticFields = new Set([
  ...["page-count", "word-count", "character-count", "file-name"],
  ...["bookmark-ref", "reference-ref", "sequence-ref", "note-ref"],
]);
const URL_ATTRIBUTE = /^(href|image-data|datasource|target-location|database-name|src|base)$/;
/** A reference such as ['file:///a.ods'#$Sheet.A1]. */
const OTHER_WORKBOOK = /\[('|&apos;)[^\]]*('|&apos;)#/;
const OBJECT_MIME = /application\/vnd\.(oasis\.opendocument|sun\.xml)\.\w+/;
/** In base64, "<svg" or "<?xml". LibreOffice runs without its SVG reader. */
const INLINE_SVG = /^\s*(PHN2Z|PD94b)/;

/** Copies an OpenDocument's XML parts, and the images and objects that they reference, under a new manifest. */
export async function sanitizeOdf(zip: Package, mimetype: string): Promise<Uint8Array> {
  zip.addToOutput("mimetype", Buffer.from(mimetype));
  const entries = findTags(await zip.readText(MANIFEST), "file-entry");
  const types = new Map([["/", mimetype]]);

  // OpenOffice.org 1 prefixes a URL inside the package with "#", and treats any other as external.
  const internalPrefix = mimetype.includes("sun.xml") ? "#" : "";
  const isObjectDirectory = (path: string) => zip.has(`${path}/content.xml`);
  // Nothing that LibreOffice would read as a document may be copied unsanitized.
  const isImageMember = (path: string) =>
    zip.has(path) && !isObjectDirectory(path) && !/(\.xml|\.rdf|^mimetype|\/)$/i.test(path);

  async function copyDocument(directory: string): Promise<void> {
    for (const name of ["content.xml", "styles.xml", "meta.xml", "settings.xml"]) {
      const part = posix.join(directory, name);
      if (!zip.has(part) || zip.isInOutput(part)) continue;
      const [images, objects] = [new Set<string>(), new Set<string>()];
      const xml = sanitizeOdfPart(await zip.readText(part), (rawHref, isObject) => {
        if (!rawHref.startsWith(internalPrefix)) return false;
        const href = rawHref.slice(internalPrefix.length);
        const path = posix.join(directory, href.replace(/^\.\/|\/$/g, ""));
        if (href.includes("..") || href.startsWith("/") || path === directory) return false;
        const member = [path, percentDecode(path)].find(isObject ? isObjectDirectory : isImageMember);
        if (member) (isObject ? objects : images).add(member);
        return member !== undefined;
      });
      zip.addXmlToOutput(part, xml);
      types.set(part, "text/xml");
      for (const image of images) {
        if (!zip.isInOutput(image)) await zip.copyBinaryToOutput(image);
        types.set(image, "");
      }
      for (const object of objects) {
        const entry = entries.find((tag) => getAttribute(tag, "full-path") === `${object}/`);
        const type = OBJECT_MIME.exec(getAttribute(entry, "media-type") ?? "");
        types.set(`${object}/`, type?.[0] ?? "");
        await copyDocument(object);
      }
    }
  }

  await copyDocument(".");
  zip.addXmlToOutput(MANIFEST, buildManifest(types, internalPrefix ? "" : await zip.readText("content.xml")));
  return zip.serializeOutput();
}

/** Removes all references outside the package from OpenDocument XML. */
export function sanitizeOdfPart(xml: string, isInternalHref: InternalHrefPredicate): string {
  const objects = findObjects(xml, isInternalHref);
  // In an object, binary data is an entire unsanitized document.
  const keepsObject = objects.some(({ hasPreview }) => !hasPreview);
  // An object's saved preview is much faster to render than the object.
  const previewedStarts = new Set(objects.flatMap(({ start, hasPreview }) => (hasPreview ? start : [])));
  let isOnSlides = false;
  return rewriteXml(xml, (tag) => {
    const { name } = tag;
    isOnSlides ||= name === "page";
    // LibreOffice would render an empty placeholder's prompt. Master placeholders, which come first, are retained for
    // their styles.
    if (isOnSlides && getAttribute(tag, "placeholder") === "true") return "drop";
    if (droppedElements.has(name) || previewedStarts.has(tag.start)) return "drop";
    if (name === "binary-data" && (keepsObject || INLINE_SVG.test(getLeadingText(xml, tag)))) return "drop";
    if (name === "config-item" && /URL|DataSource|Printer/.test(getAttribute(tag, "name") ?? ""))
      return "drop";
    return staticFields.has(name) ? "unwrap" : removeExternalUrls(tag, isInternalHref);
  });
}

/** Returns each object's start offset, and whether its saved preview follows it. */
function findObjects(xml: string, isInternalHref: InternalHrefPredicate) {
  const objects: { start: number; hasPreview: boolean }[] = [];
  if (!xml.includes("object")) return objects;
  let followsObject = false;
  scanXml(xml, (tag) => {
    const last = objects.at(-1);
    if (last && followsObject && tag.name === "image")
      last.hasPreview = isInternalHref(getAttribute(tag, "href") ?? "", false);
    if (tag.name === "object" && tag.opens) objects.push({ start: tag.start, hasPreview: false });
    followsObject = tag.name === "object" && tag.closes;
  });
  return objects;
}

function removeExternalUrls(tag: Tag, isInternalHref: InternalHrefPredicate): ElementEdit {
  if (!tag.attributes.some(({ name }) => name === "formula" || URL_ATTRIBUTE.test(name))) return undefined;
  // A saved result is displayed unchanged: it may depend on rows that the copy lacks.
  const hasResult = tag.name === "table-cell" && getAttribute(tag, "value-type") !== undefined;
  return tag.attributes.flatMap((attribute) => {
    const { name, fullName, value } = attribute;
    if (name === "formula")
      return hasResult || canFetchData(value) || OTHER_WORKBOOK.test(value) ? [] : attribute;
    if (!URL_ATTRIBUTE.test(name) || fullName.startsWith("xmlns:")) return attribute;
    if (tag.name === "a") return { ...attribute, value: "#" };
    return isInternalHref(value, tag.name === "object") ? attribute : [];
  });
}

function buildManifest(types: Map<string, string>, content: string): string {
  // LibreOffice treats a package as corrupt if its manifest and content declare different versions.
  const contentVersion = /office:version=["']([\d.]+)/.exec(content)?.[1];
  const version = contentVersion ? ` manifest:version="${contentVersion}"` : "";
  const entries = [...types].map(
    ([path, type]) =>
      `<manifest:file-entry manifest:full-path="${path}" manifest:media-type="${type}"${path === "/" ? version : ""}/>`,
  );
  const namespace = "urn:oasis:names:tc:opendocument:xmlns:manifest:1.0";
  return `<manifest:manifest xmlns:manifest="${namespace}"${version}>${entries.join("")}</manifest:manifest>`;
}
