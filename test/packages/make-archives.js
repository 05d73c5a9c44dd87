// Builders for small tar and RAR archives with uncompressed members. Each takes `[name, content]` pairs.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { createTempDirectory } from "../support/files.js";
import { packFields } from "./make-zip.js";

/** `name` may be bytes. An optional third element is the size to declare in the header. */
export function createTar(files) {
  const blocks = files.flatMap(([name, content, size]) => {
    const [header, data] = [Buffer.alloc(512), Buffer.from(content)];
    Buffer.from(name).copy(header);
    header.write(
      `0000644\0${"0000000\0".repeat(2)}${(size ?? data.length).toString(8).padStart(11, "0")}`,
      100,
    );
    header.write(`${"0".repeat(11)}\0${" ".repeat(8)}0`, 136);
    header.write("ustar\x0000an owner 12", 257);
    header.write(
      `${header
        .reduce((sum, byte) => sum + byte)
        .toString(8)
        .padStart(6, "0")}\0`,
      148,
    );
    return [header, data, Buffer.alloc(-data.length & 511)];
  });
  return Buffer.concat([...blocks, Buffer.alloc(1024)]);
}

/** Rewrites a tar archive with bsdtar: `convertTar(tar, "--xz")`. */
export function convertTar(tar, ...flags) {
  const env = { ...process.env, LC_ALL: "C.UTF-8" };
  const path = join(createTempDirectory(), "archive");
  execFileSync("bsdtar", ["-cf", path, ...flags, "@-"], { input: tar, env });
  return readFileSync(path);
}

export function createRar4(files, { solid, encrypted, hidesNames } = {}) {
  const createBlock = (type, flags, body) => {
    const header = Buffer.concat([packFields(1, type), packFields(2, flags, 7 + body.length), body]);
    return Buffer.concat([packFields(2, crc32(header) & 0xffff), header]);
  };
  const members = files.flatMap(([path, content], index) => {
    const [name, data] = [Buffer.from(path), Buffer.from(content)];
    const flags = 0x8000 | (encrypted ? 4 : 0) | (solid && index > 0 ? 0x10 : 0);
    const sizes = [
      packFields(4, data.length, data.length),
      packFields(1, 3),
      packFields(4, crc32(data), 0x5c620000),
    ];
    const nameAndAttributes = [
      packFields(1, 20, 0x30),
      packFields(2, name.length),
      packFields(4, 0o100644),
      name,
    ];
    return [createBlock(0x74, flags, Buffer.concat([...sizes, ...nameAndAttributes])), data];
  });
  const main = createBlock(0x73, (solid ? 8 : 0) | (hidesNames ? 0x80 : 0), Buffer.alloc(6));
  return Buffer.concat([
    Buffer.from("Rar!\x1a\x07\0"),
    main,
    ...members,
    createBlock(0x7b, 0, Buffer.alloc(0)),
  ]);
}

export function createRar5(files, { encrypted, hidesNames } = {}) {
  const createBlock = (...parts) => {
    const body = Buffer.concat(parts);
    const header = Buffer.concat([packVarints(body.length), body]);
    return Buffer.concat([packFields(4, crc32(header)), header]);
  };
  // Length, type, version, flags, key derivation rounds, salt and initialization vector.
  const extra = encrypted
    ? Buffer.concat([packVarints(36, 1, 0, 0, 15), Buffer.alloc(32, 7)])
    : Buffer.alloc(0);
  const members = files.flatMap(([path, content]) => {
    const [name, data] = [Buffer.from(path), Buffer.from(content)];
    const start = encrypted ? packVarints(2, 3, extra.length, data.length) : packVarints(2, 2, data.length);
    const file = [
      packVarints(4, data.length, 0o100644),
      packFields(4, crc32(data)),
      packVarints(0, 1, name.length),
      name,
    ];
    return [createBlock(start, ...file, extra), data];
  });
  const encryptionHeader = hidesNames ? [createBlock(packVarints(4, 0, 0, 0, 15), Buffer.alloc(16, 7))] : [];
  const [main, end] = [createBlock(packVarints(1, 0, 0)), createBlock(packVarints(5, 0, 0))];
  return Buffer.concat([Buffer.from("Rar!\x1a\x07\x01\0"), ...encryptionHeader, main, ...members, end]);
}

/** Packs variable-length integers: seven bits per byte, least significant first. */
function packVarints(...values) {
  const encodeVarint = (value) =>
    value < 0x80 ? [value] : [(value & 0x7f) | 0x80, ...encodeVarint(value >> 7)];
  return Buffer.from(values.flatMap(encodeVarint));
}
