import type { Source } from "../../common/source.ts";
import { KiB, MiB } from "../../common/units.ts";
import { findBox, iterateBoxes, readHandlerType } from "../../parsers/boxes.ts";
import type { Sniff } from "../format.ts";

type Kind = "video" | "audio";

/** By file-type's `ext` values. */
const audioTypes = "mp1 mp2 mp3 aac ac3 flac wav aif ape wv mpc dsf amr voc m4a m4b m4p f4a f4b".split(" ");
const videoTypes = "avi mpg flv mxf rm".split(" ");
const isobmffTypes = "mp4 mov m4v 3gp 3g2 f4v f4p mj2".split(" ");
const oggTypes = "ogg oga ogv ogm ogx opus spx".split(" ");

/** Signatures in hexadecimal: RF64, Wave64, Core Audio, Sun, True Audio, and MPEG audio after padding. */
const otherAudio = /^(52463634|42573634|726966662e91cf11|636166660001|2e736e640000|54544131|(00)+fff[23ab])/;
/** DV, IVF, Windows recorded TV, and raw H.264 and HEVC. */
const otherVideo = /^(1f0700[3b]f|444b4946|b7d800203749da11|00000001([26]7|09.0000000|4001|4601))/;
const OGG_VIDEO = /\x80theora|video\0|OVP80/;
const ASF_VIDEO = Buffer.from("c0ef19bc4d5bcf11a8fd00805f5c442b", "hex");

/** A container that can hold either kind is audio only if it demonstrably has no video. */
export async function detectMediaKind({ type = "", head, isText, source }: Sniff): Promise<Kind | undefined> {
  if (isText) return undefined;
  if (audioTypes.includes(type)) return "audio";
  if (videoTypes.includes(type)) return "video";
  if (isobmffTypes.includes(type)) return detectIsoMediaKind(source);
  if (type === "mkv" || type === "webm") return detectMatroskaKind(head, source);
  if (type === "asf") return detectAsfKind(head, source);
  // Every Ogg stream declares its codec before any has data.
  if (oggTypes.includes(type)) return OGG_VIDEO.test(head.toString("latin1")) ? "video" : "audio";
  if (type && type !== "mts") return undefined;
  const start = head.toString("hex");
  if (isTransportStream(head) || otherVideo.test(start)) return "video";
  return otherAudio.test(start) ? "audio" : undefined;
}

async function detectIsoMediaKind(source: Source): Promise<Kind> {
  const movie = await findBox(source, ["moov"]);
  let kind: Kind = "video";
  if (!movie) return kind;
  for await (const track of iterateBoxes(source, movie)) {
    const handler = await readHandlerType(source, track);
    if (handler === "vide") return "video";
    if (handler === "soun") kind = "audio";
  }
  return kind;
}

/** A CodecID element is 0x86, its length, and a name that starts with the kind of track. */
async function detectMatroskaKind(head: Buffer, source: Source): Promise<Kind> {
  const videoCodec = /\x86[\x80-\xff]V_[A-Z]{2}/;
  if (videoCodec.test(head.toString("latin1"))) return "video";
  const start = (await source.read(0, 64 * KiB)).toString("latin1");
  return /\x86[\x80-\xff]A_[A-Z]{2}/.test(start) && !videoCodec.test(start) ? "audio" : "video";
}

async function detectAsfKind(head: Buffer, source: Source): Promise<Kind> {
  if (head.length < 24 || head.includes(ASF_VIDEO)) return "video";
  const headerBytes = head.readUInt32LE(16);
  return headerBytes > 4 * MiB || (await source.read(0, headerBytes)).includes(ASF_VIDEO) ? "video" : "audio";
}

/**
 * An MPEG transport stream has fixed-length packets that start with 0x47. A recording may begin in the middle of one.
 */
function isTransportStream(head: Buffer): boolean {
  for (const length of [188, 192, 204]) {
    for (let offset = 0; offset < length && offset + 4 * length < head.length; offset++) {
      let packetOffset = offset;
      // No packet's fourth byte is 0x47, which distinguishes a stream from a run of the letter G.
      while (head[packetOffset] === 0x47 && head[packetOffset + 3] !== 0x47) packetOffset += length;
      if (packetOffset >= head.length - 1) return true;
    }
  }
  return false;
}
