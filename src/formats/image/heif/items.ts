import type { Cicp } from "../../../common/cicp.ts";
import type { Source } from "../../../common/source.ts";
import type { ColorSpace } from "../../../image/color/color-space.ts";
import { selectColorSpace } from "../../../image/color/icc.ts";
import {
  type Box,
  FieldReader,
  findBoxBody,
  parseBoxes,
  parseFullBox,
  readFileBox,
  requireBoxBody,
  throwMalformedError,
} from "../../../parsers/boxes.ts";

/** One entry in the `meta` box of a HEIF file: an image, a tile, a preview or metadata. */
export interface Item {
  type: string;
  /** In the order in which they apply. */
  properties: Box[];
  /** Outgoing and incoming item references, by reference type. */
  references: Map<string, Item[]>;
  referencedBy: Map<string, Item[]>;
  /** The item's data: byte ranges in the file, or buffers stored in the `meta` box itself. */
  extents: (Buffer | { position: number; length: number })[];
}

type ItemLookup = (id: number) => Item | undefined;

/** Returns the primary item, which references the other items, or `undefined` if the file has no `pitm` box. */
export async function readPrimaryItem(source: Source): Promise<Item | undefined> {
  const meta = await readFileBox(source, "meta");
  const boxes = meta ? parseFullBox(meta).fields.readBoxes() : [];
  if (!findBoxBody(boxes, "pitm")) return undefined;
  const requireBox = (type: string) => requireBoxBody(boxes, type);
  const items = listItems(requireBox("iinf"));
  const findItem: ItemLookup = (id) => items.get(id);
  addProperties(requireBox("iprp"), findItem);
  addExtents(requireBox("iloc"), findBoxBody(boxes, "idat") ?? Buffer.alloc(0), source.size, findItem);
  const references = findBoxBody(boxes, "iref");
  if (references) addReferences(references, findItem);
  const { version, fields } = parseFullBox(requireBox("pitm"));
  const primaryId = fields.readUint(version === 0 ? 2 : 4);
  return findItem(primaryId) ?? throwMalformedError("its primary item is missing");
}

/** Returns the length of an item's data. Throws if the file ends before the data does. */
export function validateItemLength({ extents }: Item, source: Source): number {
  const length = extents.reduce((sum, extent) => sum + extent.length, 0);
  const isTruncated = extents.some((part) => "position" in part && part.position + part.length > source.size);
  if (isTruncated || length > source.size) throwMalformedError("an item's data exceeds the file");
  return length;
}

export async function readItem(item: Item, source: Source): Promise<Buffer> {
  validateItemLength(item, source);
  const parts = item.extents.map((extent) =>
    "position" in extent ? source.read(extent.position, extent.length) : extent,
  );
  return Buffer.concat(await Promise.all(parts));
}

function listItems(iinf: Buffer): Map<number, Item> {
  const list = parseFullBox(iinf);
  list.fields.readBytes(list.version === 0 ? 2 : 4); // The entry count.
  return new Map(
    list.fields.readBoxes().map(({ body }) => {
      const { version, fields } = parseFullBox(body);
      const id = fields.readUint(version < 3 ? 2 : 4);
      fields.readBytes(2); // The protection scheme.
      const type = version < 2 ? "" : fields.readText(4);
      return [id, { type, properties: [], references: new Map(), referencedBy: new Map(), extents: [] }];
    }),
  );
}

function addProperties(iprp: Buffer, findItem: ItemLookup): void {
  const boxes = parseBoxes(iprp);
  const properties = parseBoxes(findBoxBody(boxes, "ipco"));
  for (const { body } of boxes.filter(({ type }) => type === "ipma")) {
    const { version, flags, fields } = parseFullBox(body);
    // The top bit of an index marks the property as essential.
    const readIndex = () => (flags & 1 ? fields.readUint(2) & 0x7fff : fields.readUint(1) & 0x7f);
    for (let remainingCount = fields.readUint(4); remainingCount > 0; remainingCount--) {
      const item = findItem(fields.readUint(version === 0 ? 2 : 4));
      const indexes = fields.readList(fields.readUint(1), readIndex).filter((index) => index > 0);
      for (const index of indexes) {
        const property = properties[index - 1];
        if (!property) throwMalformedError("an item references a missing property");
        item?.properties.push(property);
      }
    }
  }
}

function addExtents(iloc: Buffer, idat: Buffer, fileSize: number, findItem: ItemLookup): void {
  const { version, fields } = parseFullBox(iloc);
  const fieldSizes = [...fields.readBytes(2)].flatMap((byte) => [byte >> 4, byte & 15]);
  const [offsetBytes = 0, lengthBytes = 0, baseBytes = 0, indexBytes = 0] = fieldSizes;
  const idBytes = version < 2 ? 2 : 4;
  for (let remainingCount = fields.readUint(idBytes); remainingCount > 0; remainingCount--) {
    const item = findItem(fields.readUint(idBytes));
    const isInline = version > 0 && (fields.readUint(2) & 15) === 1;
    const isInOtherFile = fields.readUint(2) !== 0;
    const base = fields.readUint(baseBytes);
    const count = fields.readUint(2);
    // Such extents occupy no bytes in `iloc`, so a tiny file could list billions.
    if (count > 1 && lengthBytes === 0) throwMalformedError("an item's extents have no length");
    const extents = fields.readList(count, () => {
      if (version > 0) fields.readBytes(indexBytes);
      const position = base + fields.readUint(offsetBytes);
      const length = fields.readUint(lengthBytes) || Math.max(0, fileSize - position);
      return isInline ? idat.subarray(position, position + length) : { position, length };
    });
    if (item && !isInOtherFile) item.extents = extents;
  }
}

function addReferences(iref: Buffer, findItem: ItemLookup): void {
  const list = parseFullBox(iref);
  for (const { type, body } of list.fields.readBoxes()) {
    const fields = new FieldReader(body);
    const readNextItem = () => findItem(fields.readUint(list.version === 0 ? 2 : 4));
    const from = readNextItem();
    for (const to of fields.readList(fields.readUint(2), readNextItem)) {
      if (!from || !to) continue;
      appendReference(from.references, type, to);
      appendReference(to.referencedBy, type, from);
    }
  }
}

function appendReference(references: Map<string, Item[]>, type: string, item: Item): void {
  if (!references.get(type)?.push(item)) references.set(type, [item]);
}

const MAX_INPUT_DEPTH = 8;

/** Reads an item's color boxes. Older iPhones put them on the tiles instead of the grid image. */
export function getColorProfile(item: Item): { icc?: Buffer; nclx?: Cicp } {
  const profile: ReturnType<typeof getColorProfile> = {};
  let next: Item | undefined = item;
  for (let depth = 0; next && depth <= MAX_INPUT_DEPTH; depth++) {
    // A gain-map item's own profile describes the HDR image, and only its base image is displayed.
    for (const { type, body } of next.type === "tmap" ? [] : next.properties) {
      if (type !== "colr") continue;
      const fields = new FieldReader(body);
      const kind = fields.readText(4);
      if (kind === "nclx" && !profile.nclx) {
        const [primaries, transfer, matrix] = [fields.readUint(2), fields.readUint(2), fields.readUint(2)];
        profile.nclx = { primaries, transfer, matrix, fullRange: fields.readUint(1) >= 0x80 };
      }
      if (kind === "prof" || kind === "rICC") profile.icc ??= fields.readBytes();
    }
    next = next.references.get("dimg")?.[0];
  }
  return profile;
}

/** Returns the color space that the item's pixels must be converted from, if any. */
export function getItemColorSpace(item: Item | undefined): ColorSpace | undefined {
  const { nclx, icc } = item ? getColorProfile(item) : {};
  return selectColorSpace(nclx, icc).space;
}
