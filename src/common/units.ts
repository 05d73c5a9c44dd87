export const KiB = 1024;
export const MiB = 1024 * KiB;
export const GiB = 1024 * MiB;

const prefixes = "KMGT";

/** Parses `512M`, `1.5 GiB` or `4096`. Prefixes are powers of 1024. */
export function parseBytes(text: string): number | undefined {
  const match = /^(\d+(?:\.\d+)?)\s*(?:([KMGT])I?)?B?$/.exec(text.trim().toUpperCase());
  if (!match) return undefined;
  const power = match[2] ? prefixes.indexOf(match[2]) + 1 : 0;
  return Math.round(Number(match[1]) * KiB ** power);
}

export function formatBytes(bytes: number): string {
  const power = Math.min(prefixes.length, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  if (power === 0) return `${bytes} B`;
  return `${Number((bytes / KiB ** power).toFixed(1))} ${prefixes[power - 1]}iB`;
}

export function formatDuration(seconds: number): string {
  if (seconds < 60) return `${Number(seconds.toFixed(seconds < 1 ? 2 : 1))} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}
