/** A file's metadata. Fields that the file does not declare are omitted. */
export interface Facts {
  /** The detected format, "folder" for a directory, or "unknown" if no format matches. */
  format: string;
  mime?: string;
  /** In bytes. */
  size?: number;
  /** The oriented size: in pixels, or in points for the first page of a document. */
  width?: number;
  height?: number;
  /** The last `page` that can be rendered. */
  pages?: number;
  /** In seconds. */
  duration?: number;
  /** ISO 8601, with a UTC offset only if the file declares one. */
  takenAt?: string;
  title?: string;
  caption?: string;
  author?: string;
  copyright?: string;
  camera?: string;
  videoCodec?: string;
  audioCodec?: string;
  /** Only with `location: true`, and never over HTTP. */
  location?: { latitude: number; longitude: number };
}

/** The metadata that a format's decoder reads. */
export type FileMetadata = Omit<Facts, "format" | "size">;

const FIELD_TYPES: Record<keyof FileMetadata, "string" | "number" | "object"> = {
  ...{ mime: "string", width: "number", height: "number", pages: "number", duration: "number" },
  ...{ takenAt: "string", title: "string", caption: "string", author: "string", copyright: "string" },
  ...{ camera: "string", videoCodec: "string", audioCodec: "string", location: "object" },
};
export const MAX_TEXT_LENGTH = 2000;

/**
 * Omits values of the wrong type, empty strings, and numbers that are not finite and positive. Truncates text to
 * `MAX_TEXT_LENGTH`.
 */
export function sanitizeMetadata(metadata: FileMetadata): FileMetadata {
  const entries = Object.entries(FIELD_TYPES).map(([name, type]) => {
    const value = metadata[name as keyof FileMetadata];
    if (typeof value !== type) return [];
    if (typeof value === "number") return [name, Number.isFinite(value) && Math.max(0, +value.toFixed(3))];
    return [name, typeof value === "string" ? sanitizeText(value) : value];
  });
  return Object.fromEntries(entries.filter(([, value]) => value));
}

/** Replaces all control characters except line feeds. */
function sanitizeText(text: string): string {
  const sanitized = text
    .replace(/\r\n?/g, "\n")
    .replace(/[^\P{Cc}\n]+/gu, " ")
    .trim();
  // Truncation may split a surrogate pair.
  return sanitized.slice(0, MAX_TEXT_LENGTH).replace(/\p{Cs}/gu, "");
}
