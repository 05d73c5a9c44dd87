import { posix } from "node:path";
import { unescape as percentDecode } from "node:querystring";
import { findTags, getAttribute, type Tag } from "../../parsers/xml.ts";
import type { Package } from "./package.ts";

/** In Office Open XML, every link from a part, internal or external, is a relationship. */
interface Relationship {
  id: string;
  type: string;
  /** The last word of the type. */
  kind: string;
  /** The target member, if the target is inside the package. */
  part?: string;
}

export async function readRelationships(zip: Package, part: string): Promise<Relationship[]> {
  const file = getRelationshipsPath(part);
  const tags = zip.has(file) ? findTags(await zip.readText(file), "Relationship") : [];
  return tags.flatMap((tag) => {
    const [id, type, target] = ["Id", "Type", "Target"].map((name) => getAttribute(tag, name));
    if (!id || !type || !target || /["<]/.test(id + type)) return [];
    const path = posix.resolve("/", posix.dirname(part), target.replaceAll("\\", "/")).slice(1);
    const kind = posix.basename(type);
    const isInternal = kind !== "hyperlink" && getAttribute(tag, "TargetMode") !== "External";
    const member = [path, percentDecode(path)].find((name) => isInternal && zip.has(name));
    return { id, type, kind, part: member };
  });
}

/**
 * Regenerates the relationships part. A relationship without a target part stays styled as a hyperlink, but loses its
 * URL.
 */
export function writeRelationships(zip: Package, sourcePart: string, relationships: Relationship[]): void {
  const lines = relationships.map(({ id, type, part }) => {
    const target = part && posix.relative(`/${posix.dirname(sourcePart)}`, `/${part}`);
    // LibreOffice may interpret a target as a path relative to the copy's directory.
    const targetAttributes =
      target && !target.startsWith("../../../") ? `"${target}"` : '"about:blank" TargetMode="External"';
    return `<Relationship Id="${id}" Type="${type}" Target=${targetAttributes}/>`;
  });
  const namespace = "http://schemas.openxmlformats.org/package/2006/relationships";
  const xml = `<Relationships xmlns="${namespace}">${lines.join("")}</Relationships>`;
  if (lines.length > 0) zip.addXmlToOutput(getRelationshipsPath(sourcePart), xml);
}

/** Returns the first part of `kind` that `sourcePart` links to. */
export async function findLinkedPart(zip: Package, sourcePart: string, kind: string) {
  return (await readRelationships(zip, sourcePart)).find((relationship) => relationship.kind === kind)?.part;
}

/** Returns the part that a tag references with its `r:id`. */
export function findReferencedPart({ attributes }: Tag, relationships: Relationship[]): string | undefined {
  const id = attributes.find(({ fullName }) => fullName.endsWith(":id"))?.value;
  return relationships.find((relationship) => relationship.id === id)?.part;
}

export function getRelationshipsPath(part: string): string {
  return posix.join(posix.dirname(part), "_rels", `${posix.basename(part)}.rels`);
}
