import { type Cicp, UNSPECIFIED } from "../../../common/cicp.ts";
import { ProofsheetError } from "../../../common/errors.ts";
import type { Size } from "../../../common/geometry.ts";
import type { Source } from "../../../common/source.ts";
import { parseParameterSets } from "../../../engines/hevc/nal-units.ts";
import { type HevcParameters, parseHevcParameters } from "../../../engines/hevc/parameters.ts";
import {
  FieldReader,
  findBoxBody,
  parseFullBox,
  requireBoxBody,
  throwMalformedError,
} from "../../../parsers/boxes.ts";
import { getColorProfile, type Item, readItem, validateItemLength } from "./items.ts";
import { computeView, getOrientedViewSize, type View } from "./view.ts";

const MAX_DERIVATION_DEPTH = 8;
const ALPHA_URN_PATTERN = /^.{4}urn:mpeg:(hevc:2015:auxid:1|mpegB:cicp:systems:auxiliary:alpha)(\0|$)/s;

/** A grid of HEVC tiles, often just one, and its display transform. */
export interface TiledImage {
  /** In row-major order. */
  tiles: Item[];
  columns: number;
  /** The visible part of each coded tile. */
  tile: Size;
  /** Before the view's crop. */
  size: Size;
  view: View;
  coding: HevcParameters;
  cicp: Cicp;
  icc?: Buffer;
  alpha?: Item;
  isPremultiplied: boolean;
}

/** Reads the layout of `item`. Decodes no pixels, but throws if any tile's data is truncated. */
export async function readTiledImage(item: Item, source: Source): Promise<TiledImage> {
  const chain = getDerivationChain(item);
  const base = chain.at(-1) as Item;
  const { tiles, columns, rows, size } = await readGridLayout(base, source);
  const firstTile = tiles[0] as Item;
  const coding = getSharedCoding(tiles);
  const tile = getItemSize(firstTile);
  if (tile.width > coding.width || tile.height > coding.height) throwMalformedError("a tile is too small");
  if (size.width > columns * tile.width || size.height > rows * tile.height)
    throwMalformedError("tiles are missing");
  for (const linkedItem of tiles) validateItemLength(linkedItem, source);
  const properties = chain.toReversed().flatMap((linkedItem) => linkedItem.properties);
  const { icc, nclx } = getColorProfile(item);
  const alpha = chain.flatMap((linkedItem) => linkedItem.referencedBy.get("auxl") ?? []).find(isAlpha);
  return {
    ...{ tiles, columns, tile, size, coding, icc, alpha },
    view: computeView(size, properties),
    cicp: resolveCicp(nclx, coding.cicp, isAlpha(item)),
    isPremultiplied: chain.some((linkedItem) => linkedItem.references.has("prem")),
  };
}

/** Returns the oriented size that the item's properties declare, for any codec. */
export function getOrientedItemSize(item: Item): Size {
  const chain = getDerivationChain(item).toReversed();
  const properties = chain.flatMap(({ properties }) => properties);
  return getOrientedViewSize(computeView(getItemSize(chain[0] as Item), properties));
}

/** Returns the number of pixels to decode, including padding. */
export function countCodedPixels({ tiles, coding }: TiledImage): number {
  return tiles.length * coding.codedPixels;
}

/** Returns `item`, followed by each item that it only crops, rotates or adds a gain map to. */
function getDerivationChain(item: Item): Item[] {
  const chain = [item];
  for (let last = item; ["iden", "tmap"].includes(last.type); ) {
    const input = last.references.get("dimg")?.[0];
    if (!input || chain.length > MAX_DERIVATION_DEPTH) throwMalformedError("its primary item is missing");
    chain.push(input);
    last = input;
  }
  return chain;
}

async function readGridLayout(item: Item, source: Source) {
  if (item.type !== "grid") return { tiles: [item], columns: 1, rows: 1, size: getItemSize(item) };
  const fields = new FieldReader(await readItem(item, source));
  const dimensionBytes = fields.readUint(2) & 1 ? 4 : 2;
  const [rows, columns] = [fields.readUint(1) + 1, fields.readUint(1) + 1];
  const size = { width: fields.readUint(dimensionBytes), height: fields.readUint(dimensionBytes) };
  const tiles = item.references.get("dimg") ?? [];
  if (tiles.length !== rows * columns || size.width * size.height === 0)
    throwMalformedError("tiles are missing");
  return { tiles, columns, rows, size };
}

/** Tiles usually share one configuration. If they do not, they must still decode to the same size and depth. */
function getSharedCoding(tiles: Item[]): HevcParameters {
  const codings = [...new Set(tiles.map(getHevcConfiguration))].map((configuration) =>
    parseHevcParameters(parseParameterSets(configuration)),
  );
  const frameFormats = codings.map(({ cicp: _, codingTools: __, ...format }) => JSON.stringify(format));
  if (new Set(frameFormats).size > 1) throwMalformedError("its tiles differ in size or depth");
  return codings[0] as HevcParameters;
}

export function getHevcConfiguration({ type, properties }: Item): Buffer {
  if (type !== "hvc1") {
    const name = type.replace(/\W/g, "");
    throw new ProofsheetError("unsupported", `HEIF images of the type "${name}" are not supported.`);
  }
  return requireBoxBody(properties, "hvcC");
}

function getItemSize({ properties }: Item): Size {
  const { fields } = parseFullBox(findBoxBody(properties, "ispe") ?? Buffer.alloc(12));
  const size = { width: fields.readUint(4), height: fields.readUint(4) };
  if (size.width * size.height === 0) throwMalformedError("it has no size");
  return size;
}

function isAlpha({ properties }: Item): boolean {
  return ALPHA_URN_PATTERN.test(findBoxBody(properties, "auxC")?.toString("latin1") ?? "");
}

/**
 * The container takes precedence over the stream, except that some Sony cameras mark full-range pixels as limited in
 * the container.
 */
function resolveCicp(container: Cicp | undefined, stream: Cicp | undefined, isAlpha: boolean): Cicp {
  const resolveCode = (name: "primaries" | "transfer" | "matrix") =>
    [container?.[name], stream?.[name]].find((value) => value !== undefined && value !== UNSPECIFIED) ??
    UNSPECIFIED;
  return {
    primaries: resolveCode("primaries"),
    transfer: resolveCode("transfer"),
    matrix: resolveCode("matrix"),
    fullRange: container?.fullRange || (stream?.fullRange ?? isAlpha),
  };
}
