/** The archive kinds that bsdtar reads. A compressed file may contain a tar file or any other file. */
export const archiveKinds = {
  rar: { mime: "application/vnd.rar", signatures: ["Rar!\x1a\x07"] },
  "7z": { mime: "application/x-7z-compressed", signatures: ["7z\xbc\xaf\x27\x1c"] },
  gzip: { mime: "application/gzip", signatures: ["\x1f\x8b\x08"] },
  bzip2: { mime: "application/x-bzip2", signatures: [..."123456789"].map((level) => `BZh${level}1AY&SY`) },
  xz: { mime: "application/x-xz", signatures: ["\xfd7zXZ\0"] },
  // A parallel compressor writes a skippable frame first.
  zstd: { mime: "application/zstd", signatures: ["\x28\xb5\x2f\xfd", "\x50\x2a\x4d\x18\x04\0\0\0"] },
  tar: { mime: "application/x-tar", signatures: [] },
};

export type ArchiveKind = keyof typeof archiveKinds;

export const SIGNATURE_BYTES = 265;

/** Returns `undefined` if `head` matches no signature, as for the oldest tar files, which have none. */
export function detectArchiveKind(head: Buffer): ArchiveKind | undefined {
  const start = head.toString("latin1", 0, SIGNATURE_BYTES);
  // A tar file starts with a file name, which may match another signature.
  if (["ustar\x0000", "ustar  \0"].includes(start.slice(257))) return "tar";
  return (Object.keys(archiveKinds) as ArchiveKind[]).find((kind) =>
    archiveKinds[kind].signatures.some((signature) => start.startsWith(signature)),
  );
}

export function isZip(head: Buffer): boolean {
  return ["PK\x03\x04", "PK\x05\x06"].includes(head.toString("latin1", 0, 4));
}
