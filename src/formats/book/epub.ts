import { posix } from "node:path";
import { unescape as unescapeUrl } from "node:querystring";
import { decodeXML } from "entities/decode";
import { ProofsheetError } from "../../common/errors.ts";
import { KiB, MiB } from "../../common/units.ts";
import type { Decoder } from "../../image/decoder.ts";
import { decodeText } from "../../parsers/decode-text.ts";
import { collectTexts, findTags } from "../../parsers/xml.ts";
import { readZipMembers, type ZipMember } from "../../parsers/zip.ts";
import { isImageName } from "../archive/names.ts";
import { decodeEmbedded, decodeEmbeddedSvg } from "../embedded-image.ts";
import { toPlainDescription } from "./description.ts";
import { createTitlePageDecoder } from "./title-page.ts";

type Members = Map<string, ZipMember>;
type Attributes = Record<string, string | undefined>;

/** An XML member of the archive. */
interface XmlPart {
  name: string;
  xml: string;
}

const MAX_PART_BYTES = 8 * MiB;

/** Decodes the cover, or else renders a title page. */
export const decodeImage: Decoder["decodeImage"] = async (source, spec, context) => {
  const members = await readZipMembers(source, context.settings.limits);
  const opf = await readPackage(members);
  const cover = await findCover(members, opf);
  // DRM encrypts individual members; the title is always readable.
  const encryption = await readPart(members.get("META-INF/encryption.xml"));
  const encryptedReferences = findElements(encryption, "CipherReference");
  if (cover && !encryptedReferences.some(({ URI = "" }) => unescapeUrl(URI) === cover.name)) {
    const bytes = await cover.read();
    return (isSvg(cover) ? decodeEmbeddedSvg : decodeEmbedded)(bytes, spec, context);
  }
  const { title, authors } = parsePackageMetadata(opf);
  return createTitlePageDecoder(title, authors[0])(source, spec, context);
};

export const readMetadata: Decoder["readMetadata"] = async (source, context) => {
  const opf = await readPackage(await readZipMembers(source, context.settings.limits));
  const { title, authors, description, rights } = parsePackageMetadata(opf);
  return { title, caption: toPlainDescription(description), author: authors.join(", "), copyright: rights };
};

function parsePackageMetadata({ xml }: XmlPart) {
  // Older books capitalize these element names.
  const getTexts = (name: string) =>
    collectTexts(xml, name.toLowerCase(), name).map((text) => text.slice(0, 8 * KiB).replace(/\s+/g, " "));
  const [title, description, rights] = ["Title", "Description", "Rights"].map((name) => getTexts(name)[0]);
  return { title, authors: getTexts("Creator"), description, rights };
}

/** Reads the package document (OPF), which lists the book's metadata and members. */
async function readPackage(members: Members): Promise<XmlPart> {
  const container = await readPart(members.get("META-INF/container.xml"));
  const opf = await readPart(resolveLink(members, "", findElements(container, "rootfile")[0]?.["full-path"]));
  if (!opf) throw new ProofsheetError("corrupt", "The book has no package document.");
  return opf;
}

async function findCover(members: Members, opf: XmlPart): Promise<ZipMember | undefined> {
  const items = findElements(opf, "item");
  const getHref = (id?: string) => items.find((item) => id && item.id === id)?.href;
  const declaredCover = findElements(opf, "meta").find(({ name }) => name === "cover")?.content;
  const candidates = [
    items.find(({ properties }) => properties?.split(/\s+/).includes("cover-image"))?.href,
    // EPUB 2 specifies an item ID here, though many books use a path.
    getHref(declaredCover) ?? declaredCover,
    findElements(opf, "reference").find(({ type }) => type === "cover")?.href,
    items.find(({ id, href = "" }) => isImageName(href) && /(?<!back.?)cover/i.test(`${id} ${href}`))?.href,
    getHref(findElements(opf, "itemref")[0]?.idref),
  ];
  for (const href of candidates) {
    const member = resolveLink(members, opf.name, href);
    const hasImageType = (item: Attributes) => /^image\/(?!svg)/.test(item["media-type"] ?? "");
    const isImage = items.some((item) => item.href === href && hasImageType(item));
    if (member && (isImage || isImageName(member.name))) return member;
    const page = await readPart(member);
    const [image] = findElements(page, "img", "image");
    const imageMember = resolveLink(members, page?.name ?? "", image?.src ?? image?.href);
    if (imageMember && (isImageName(imageMember.name) || isSvg(imageMember))) return imageMember;
    if (member && isSvg(member)) return member;
  }
  return undefined;
}

function isSvg({ name }: ZipMember): boolean {
  return /\.svg$/i.test(name);
}

async function readPart(member: ZipMember | undefined): Promise<XmlPart | undefined> {
  if (!member || member.size > MAX_PART_BYTES) return undefined;
  return { name: member.name, xml: decodeText(await member.read()) };
}

/** Returns the attributes of each element in `part` whose name is in `names`. */
function findElements(part: XmlPart | undefined, ...names: string[]): Attributes[] {
  return findTags(part?.xml ?? "", ...names).map(({ attributes }) =>
    Object.fromEntries(attributes.map(({ name, value }) => [name, decodeXML(value)])),
  );
}

/**
 * Resolves `href` relative to `basePath`. Falls back to a case-insensitive match, since books authored on Windows get
 * the case wrong.
 */
function resolveLink(members: Members, basePath: string, href: string | undefined): ZipMember | undefined {
  if (!href) return undefined;
  const name = posix.resolve("/", posix.dirname(basePath), unescapeUrl(href.replace(/#.*/s, ""))).slice(1);
  const foldCase = (text: string) => text.normalize().toLowerCase();
  const isSameName = (member: ZipMember) => foldCase(member.name) === foldCase(name);
  return members.get(name) ?? [...members.values()].find(isSameName);
}
