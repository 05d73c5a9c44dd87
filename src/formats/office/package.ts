import { zipSync } from "fflate";
import { createEncryptedError } from "../../common/decode-errors.ts";
import { ProofsheetError } from "../../common/errors.ts";
import type { Source } from "../../common/source.ts";
import { formatBytes, MiB } from "../../common/units.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import { assertMaxBytes } from "../../parsers/byte-limit.ts";
import { type Tag, XmlReader } from "../../parsers/xml.ts";
import { openZip, type ZipMember } from "../../parsers/zip.ts";
import { createCorruptDocumentError, MEMORY_PER_BYTE } from "./document.ts";
import { convertSvgToPng } from "./rasterize-svg.ts";

/** Real documents unpack to 5 to 50 times their size. */
const MAX_COMPRESSION_RATIO = 200;
/** A member with any other name could be interpreted as a URL, a path outside the package or an object's prototype. */
const SAFE_NAME = /^(?!__proto__$|.*(\.\.|%2[ef]|%5c|%3a))[^/:&<>"][^:&<>"]*$/i;
const IMAGE_EXTENSION = /\.(png|jpe?g|gif|bmp|tiff?|webp|[ew]m[fz]|sv[gm])$/;

/**
 * A ZIP-based document, which trimming modifies, and the output copy that sanitizing builds. Names are
 * case-insensitive.
 */
export class Package {
  readonly #outputParts = new Map<string, Buffer>();
  readonly #texts = new Map<string, string>();
  #unpackedBytes = 0;

  private constructor(
    private readonly members: Map<string, ZipMember>,
    private readonly limit: number,
  ) {}

  static async open(source: Source, { settings: { limits } }: DecodeContext): Promise<Package> {
    const members = new Map<string, ZipMember>();
    let size = 0;
    for await (const member of (await openZip(source, limits)).members) {
      if (member.encrypted) throw createEncryptedError();
      if (SAFE_NAME.test(member.name)) members.set(member.name.toLowerCase(), member);
      size += member.size;
    }
    if (size > Math.min(limits.archiveEntryBytes, 64 * MiB) && size > MAX_COMPRESSION_RATIO * source.size) {
      const message = `The document unpacks to ${formatBytes(size)}, over ${MAX_COMPRESSION_RATIO} times its size.`;
      throw new ProofsheetError("too-large", message);
    }
    return new Package(members, limits.archiveEntryBytes);
  }

  get names(): string[] {
    return [...this.members.values()].map(({ name }) => name);
  }

  has(name: string): boolean {
    return this.members.has(name.toLowerCase());
  }

  getPartSize(name: string): number {
    return this.#getMember(name).size;
  }

  /** Estimated bytes needed to load the entire document. Video, audio and similar media are never copied. */
  get memory(): number {
    let bytes = 0;
    for (const [name, { size }] of this.members) {
      if (/(\.xml|^xl\/worksheets\/.*\.bin)$/.test(name)) bytes += MEMORY_PER_BYTE.xml * size;
      else if (IMAGE_EXTENSION.test(name)) bytes += MEMORY_PER_BYTE.binary * size;
    }
    return bytes;
  }

  openReader(name: string): XmlReader {
    return new XmlReader(this.#unpackMember(name));
  }

  async readRootTag(name: string): Promise<Tag | undefined> {
    let root: Tag | undefined;
    await this.openReader(name).skipUntil((tag) => {
      root = tag;
      return true;
    });
    return root;
  }

  async readText(name: string): Promise<string> {
    const text = this.#texts.get(name) ?? (await this.openReader(name).readRemaining());
    this.replace(name, text);
    return text;
  }

  replace(name: string, xml: string): void {
    // Entities are never expanded, so the copy would lack their text.
    if (xml.includes("<!ENTITY")) throw createCorruptDocumentError("An XML part declares entities.");
    this.#texts.set(name, xml);
  }

  remove(name: string): void {
    this.members.delete(name.toLowerCase());
  }

  isInOutput(name: string): boolean {
    return this.#outputParts.has(name);
  }

  hasOutputPart(predicate: (name: string, content: Buffer) => boolean): boolean {
    return [...this.#outputParts].some(([name, content]) => predicate(name, content));
  }

  addToOutput(name: string, content: Buffer): void {
    this.#outputParts.set(name, content);
  }

  addXmlToOutput(name: string, xml: string): void {
    this.addToOutput(name, Buffer.from(`<?xml version="1.0" encoding="UTF-8"?>${xml}`));
  }

  async copyBinaryToOutput(name: string): Promise<void> {
    const chunks: Buffer[] = [];
    for await (const chunk of this.#unpackMember(name)) chunks.push(chunk);
    this.addToOutput(name, await convertSvgToPng(Buffer.concat(chunks)));
  }

  /** Returns the output as an uncompressed ZIP, since LibreOffice would decompress it immediately. */
  serializeOutput(): Uint8Array {
    return zipSync(Object.fromEntries(this.#outputParts), { level: 0, mtime: "2000-01-02" });
  }

  async *#unpackMember(name: string): AsyncGenerator<Buffer> {
    const member = this.#getMember(name);
    for await (const chunk of member.size <= MiB ? [await member.read()] : member.stream()) {
      this.#unpackedBytes += chunk.length;
      assertMaxBytes("The unzipped document", this.#unpackedBytes, this.limit, "limits.archiveEntryBytes");
      yield chunk;
    }
  }

  #getMember(name: string): ZipMember {
    const member = this.members.get(name.toLowerCase());
    if (!member) throw createCorruptDocumentError(`${name} is missing.`);
    return member;
  }
}
