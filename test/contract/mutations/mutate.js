// Mutates a file where parsers are most fragile: lengths, counts, offsets, its end, and the members of a container.
import { createHash } from "node:crypto";
import { crc32, gunzipSync, gzipSync } from "node:zlib";
import CFB from "cfb";
import { unzipSync, zipSync } from "fflate";

/** Returns a function from a label to a mutation of `bytes`. The result is deterministic for each label. */
export function createMutator(bytes) {
  const mutate = createContainerMutator(bytes);
  return (label) => mutate(createRandom(label));
}

/**
 * Mutates container members and repacks them, since the container's integrity checks would reject most mutations first.
 */
function createContainerMutator(bytes) {
  const mutateBytes = createByteMutator(bytes);
  const { parts = [], pack } = unpackContainer(bytes) ?? {};
  const memberMutators = parts
    .filter(([, part]) => part.length > 0)
    .map(([name, part]) => [name, createContainerMutator(Buffer.from(part))]);
  return (random) => {
    if (memberMutators.length === 0 || random.nextInteger(5) === 0) return mutateBytes(random);
    const [name, mutate] = random.pick(memberMutators);
    return Buffer.from(pack(name, random.nextInteger(20) === 0 ? Buffer.alloc(0) : mutate(random)));
  };
}

function unpackContainer(bytes) {
  const signature = bytes.toString("latin1", 0, 4);
  try {
    if (signature === "PK\x03\x04") {
      const members = unzipSync(bytes);
      const pack = (name, part) =>
        zipSync({ ...members, [name]: part }, { level: 0, mtime: "2026-01-02T12:00" });
      return { parts: Object.entries(members), pack };
    }
    if (signature.startsWith("\x1f\x8b"))
      return { parts: [["", gunzipSync(bytes)]], pack: (_, part) => gzipSync(part) };
    if (signature !== "\xd0\xcf\x11\xe0") return undefined;
    const streams = CFB.parse(bytes).FileIndex.flatMap(({ type, content }, index) =>
      type === 2 ? [[index, content ?? []]] : [],
    );
    const pack = (index, content) => {
      const file = CFB.parse(bytes);
      Object.assign(file.FileIndex[index], { content, size: content.length });
      return CFB.write(file);
    };
    return { parts: streams, pack };
  } catch {
    // A seed may be deliberately encrypted or corrupt.
    return undefined;
  }
}

function createByteMutator(bytes) {
  const isText = !bytes.includes(0);
  const fields = isText ? [] : findNumericFields(bytes);
  const edits = isText
    ? [
        setByte,
        truncateBytes,
        spliceRange,
        setDigits,
        setDigits,
        repeatToken,
        repeatToken,
        dropToken,
        dropToken,
        swapToken,
      ]
    : [
        setByte,
        setByte,
        truncateBytes,
        spliceRange,
        setAfterTag,
        setAfterTag,
        setField,
        setField,
        setField,
        setField,
      ];
  return (random) => {
    let copy = Buffer.from(bytes);
    for (
      let remainingEditCount = random.pick([1, 1, 1, 2, 2, 4]);
      remainingEditCount > 0 && copy.length > 0;
      remainingEditCount--
    ) {
      copy = random.pick(edits)(copy, random, fields) ?? copy;
    }
    return withPngChecksums(copy);
  };
}

/** Returns every integer, of either width and byte order, that is small enough to be a length, count or offset. */
function findNumericFields(bytes) {
  const fields = [];
  for (const width of [2, 4]) {
    for (let offset = 0; offset + width <= bytes.length; offset++) {
      for (const order of ["BE", "LE"]) {
        const value = bytes[`readUInt${order}`](offset, width);
        if (value > 0 && value <= (width === 2 ? 1024 : bytes.length))
          fields.push({ offset, width, order, value });
      }
    }
  }
  return fields.sort((a, b) => a.offset - b.offset);
}

function setField(bytes, random, fields) {
  if (fields.length > 0)
    setNumber(bytes, random, fields[random.nextBiasedIndex(fields.length)], random.pick(fields).value);
}

/** Boxes and chunks store their length next to a four-character tag, and their counts shortly after it. */
function setAfterTag(bytes, random) {
  const tag = random.pick([...bytes.toString("latin1").matchAll(/[a-zA-Z][a-zA-Z\d ]{3}/g)]);
  const width = random.pick([1, 2, 4, 4]);
  const offset = (tag?.index ?? 0) + random.pick([-4, 4, 8, 12, 4 + width * random.nextInteger(12)]);
  setNumber(bytes, random, { offset, width, order: random.pick(["BE", "BE", "LE"]) }, random.nextInteger(64));
}

function setNumber(bytes, random, { offset, width, order }, otherValue) {
  if (offset < 0 || offset + width > bytes.length) return;
  const [oldValue, range] = [bytes[`readUInt${order}`](offset, width), 256 ** width];
  const boundaryValues = [0, 0, 1, 8, range / 2 - 1, range / 2, range - 1, range - 8, range / 16];
  // An offset that points to itself, or to another offset's target, creates a cycle.
  const relatedValues = [
    oldValue - 1,
    oldValue + 1,
    oldValue - random.nextInteger(16),
    oldValue >> 1,
    oldValue * 2,
    oldValue * 256,
    offset,
    otherValue,
  ];
  const value = random.pick([...boundaryValues, ...relatedValues, bytes.length - 1, bytes.length - offset]);
  bytes[`writeUInt${order}`](((value % range) + range) % range, offset, width);
}

function setByte(bytes, random) {
  const offset = random.nextBiasedIndex(bytes.length);
  bytes[offset] = random.pick([
    0,
    1,
    0x7f,
    0x80,
    0xff,
    random.nextInteger(256),
    bytes[offset] ^ (1 << random.nextInteger(8)),
  ]);
}

function truncateBytes(bytes, random) {
  const length = random.nextBiasedIndex(bytes.length);
  return bytes.subarray(0, random.nextInteger(4) === 0 ? bytes.length - length : length);
}

/** Deletes or duplicates a range. */
function spliceRange(bytes, random) {
  const [offset, length] = [random.nextBiasedIndex(bytes.length), 1 + random.nextInteger(64)];
  const [end, start] = random.pick([
    [offset, offset + length],
    [offset + length, offset],
  ]);
  return Buffer.concat([bytes.subarray(0, end), bytes.subarray(start)]);
}

const TOKEN = /<[^<>]*>|\\[a-z]+-?\d* ?|"[^"\n]*"|\w+|[^\w]/g;

function setDigits(bytes, random) {
  const numbers = ["0", "-1", "", "65536", "2147483648", "99999999999999999999", "1e9", "0.0001", "NaN"];
  return replaceRandomMatch(bytes, random, /\d+/g, () => random.pick(numbers));
}

/** Finds deep recursion, and patterns that take quadratic time. */
function repeatToken(bytes, random) {
  const pattern = random.pick([TOKEN, TOKEN, /.+\n/g]);
  return replaceRandomMatch(bytes, random, pattern, (token) =>
    token.repeat(Math.ceil(random.pick([8, 500, 60_000]) / token.length) + 1),
  );
}

function dropToken(bytes, random) {
  return replaceRandomMatch(bytes, random, TOKEN, () => "");
}

function swapToken(bytes, random) {
  const tokens = random.pick([
    bytes.toString("latin1").match(TOKEN),
    ['"__proto__"', "constructor", "null", '"%"', "&#x110000;", "[]"],
  ]);
  return replaceRandomMatch(bytes, random, TOKEN, () => random.pick(tokens));
}

function replaceRandomMatch(bytes, random, pattern, replace) {
  const text = bytes.toString("latin1");
  const match = random.pick([...text.matchAll(pattern)]);
  if (!match) return undefined;
  return Buffer.from(
    text.slice(0, match.index) + replace(match[0]) + text.slice(match.index + match[0].length),
    "latin1",
  );
}

function withPngChecksums(bytes) {
  if (bytes.toString("latin1", 1, 4) !== "PNG") return bytes;
  for (let offset = 8; offset + 12 <= bytes.length; ) {
    const end = offset + 8 + bytes.readUInt32BE(offset);
    if (end + 4 <= bytes.length) bytes.writeUInt32BE(crc32(bytes.subarray(offset + 4, end)), end);
    offset = end + 4;
  }
  return bytes;
}

function createRandom(label) {
  let count = 0;
  const generateFraction = () =>
    createHash("sha1").update(`${label} ${count++}`).digest().readUInt32BE() / 2 ** 32;
  const generateInteger = (limit) => Math.floor(generateFraction() * limit);
  return {
    nextInteger: generateInteger,
    pick: (items) => items[generateInteger(items.length)],
    /** Returns an index below `limit`. Half of the results are in the first 256 bytes, where headers are. */
    nextBiasedIndex: (limit) => generateInteger(generateFraction() < 0.5 ? Math.min(limit, 256) : limit),
  };
}
