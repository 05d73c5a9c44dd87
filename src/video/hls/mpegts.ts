// RFC 8216 section 3 requires each segment to continue the continuity counters of the previous one, but
// segments are muxed independently and in any order. The counters are 4 bits wide, so a segment needs no
// knowledge of the previous one if each PID has either exactly 1 packet or a multiple of 16.

const PACKET_BYTES = 188;
const HEADER_BYTES = 4;
const MAX_PAYLOAD_BYTES = PACKET_BYTES - HEADER_BYTES;
const COUNTER_MODULUS = 16;
/** Flags in byte 1 and byte 3 of the header. */
const PAYLOAD_UNIT_START = 0x40;
const HAS_ADAPTATION_FIELD = 0x20;
const HAS_PAYLOAD = 0x10;
/** FFmpeg's default PIDs for a program with one elementary stream. */
const PID = { pat: 0, pmt: 0x1000, elementary: 0x100 };
/** A PES header, a PCR, an access unit delimiter, and stuffing up to the end of the frame's last packet. */
const MAX_FRAME_OVERHEAD_BYTES = 19 + 8 + 6 + MAX_PAYLOAD_BYTES;

/** Returns an upper bound, in bits per second, for a segment that contains `payloadBytes` of coded frames. */
export function getMaxMuxedBitrate(payloadBytes: number, frameRate: number, seconds: number): number {
  const frameCount = Math.ceil(frameRate * seconds) + 1;
  const framePacketCount = (payloadBytes + frameCount * MAX_FRAME_OVERHEAD_BYTES) / MAX_PAYLOAD_BYTES;
  const packetCount = Math.ceil(framePacketCount) + 2 + (COUNTER_MODULUS - 1);
  return Math.ceil((8 * PACKET_BYTES * packetCount) / seconds);
}

/**
 * Rewrites FFmpeg's output as one PAT and one PMT, whose counters follow `segmentIndex`, and then a multiple
 * of 16 packets of the elementary stream, whose counters start at 0.
 */
export function alignContinuityCounters(segment: Buffer, segmentIndex: number): Buffer {
  const packets = Array.from({ length: Math.floor(segment.length / PACKET_BYTES) }, (_, index) =>
    segment.subarray(index * PACKET_BYTES, (index + 1) * PACKET_BYTES),
  );
  const tables = [PID.pat, PID.pmt].flatMap((pid) => packets.find((packet) => getPid(packet) === pid) ?? []);
  for (const table of tables) setCounter(table, segmentIndex);

  const streamPackets = packets.filter((packet) => getPid(packet) === PID.elementary);
  const payloadPacketCount = streamPackets.filter((packet) => getPayloadLength(packet) > 0).length;
  let missingCount = (COUNTER_MODULUS - (payloadPacketCount % COUNTER_MODULUS)) % COUNTER_MODULUS;
  // A packet without a payload does not advance the counter, so packets are added by splitting one.
  for (let index = streamPackets.length - 1; index >= 0 && missingCount > 0; index--) {
    const packet = streamPackets[index] as Buffer;
    if (getPayloadLength(packet) <= missingCount) continue;
    streamPackets.splice(index, 1, ...splitPacket(packet, missingCount));
    missingCount = 0;
  }
  let counter = COUNTER_MODULUS - 1;
  for (const packet of streamPackets) setCounter(packet, getPayloadLength(packet) > 0 ? ++counter : counter);
  return Buffer.concat([...tables, ...streamPackets]);
}

function getPid(packet: Buffer): number {
  return packet.readUInt16BE(1) & 0x1fff;
}

function setCounter(packet: Buffer, counter: number): void {
  packet[3] = (packet.readUInt8(3) & 0xf0) | (counter % COUNTER_MODULUS);
}

function getPayloadLength(packet: Buffer): number {
  const flags = packet.readUInt8(3);
  if (!(flags & HAS_PAYLOAD)) return 0;
  return MAX_PAYLOAD_BYTES - (flags & HAS_ADAPTATION_FIELD ? 1 + packet.readUInt8(HEADER_BYTES) : 0);
}

/** Moves each of the last `extraCount` payload bytes into a packet of its own. */
function splitPacket(packet: Buffer, extraCount: number): Buffer[] {
  const payloadOffset = PACKET_BYTES - getPayloadLength(packet);
  const splitOffset = PACKET_BYTES - extraCount;
  const continuationHeader = Buffer.from(packet.subarray(0, HEADER_BYTES));
  continuationHeader[1] = packet.readUInt8(1) & ~PAYLOAD_UNIT_START;
  return [
    createStuffedPacket(packet.subarray(0, payloadOffset), packet.subarray(payloadOffset, splitOffset)),
    ...Array.from(packet.subarray(splitOffset), (byte) =>
      createStuffedPacket(continuationHeader, Buffer.of(byte)),
    ),
  ];
}

/** `header` includes the adaptation field, if there is one. The field is extended up to `payload`. */
function createStuffedPacket(header: Buffer, payload: Buffer): Buffer {
  const packet = Buffer.alloc(PACKET_BYTES, 0xff);
  // The adaptation field's flags, unless `header` has its own.
  packet[HEADER_BYTES + 1] = 0;
  header.copy(packet);
  packet[3] = packet.readUInt8(3) | HAS_ADAPTATION_FIELD;
  packet[HEADER_BYTES] = MAX_PAYLOAD_BYTES - 1 - payload.length;
  payload.copy(packet, PACKET_BYTES - payload.length);
  return packet;
}
