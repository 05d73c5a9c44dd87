// Normalizes the timestamps, camera names and locations that files declare.
import type { Facts } from "../common/metadata.ts";

/** A timestamp as EXIF, XMP, IPTC and video containers write it. */
const TIME = /^(\d{4})[-:/](\d\d)[-:/](\d\d)(?:[T ](\d\d:\d\d)(:\d\d)?(?:\.\d+)?\s*(Z|[+-]\d\d:?\d\d)?)?/;
/** The value of an unset clock, in Unix and in QuickTime. */
const EPOCH = /^(1970|1904)-01-01T00:00:00/;

/** Returns ISO 8601, with a time and an offset only if `text` has them. Returns `undefined` for an invalid date. */
export function toIsoTime(text: string | undefined): string | undefined {
  const [, year, month, day, minutes, seconds = ":00", offset = ""] = TIME.exec(text?.trim() ?? "") ?? [];
  const date = `${year}-${month}-${day}`;
  const iso = minutes ? `${date}T${minutes}${seconds}${offset.replace(/(\d\d)(\d\d)$/, "$1:$2")}` : date;
  const isValidDate = !Number.isNaN(Date.parse(iso)) && new Date(date).toJSON()?.startsWith(date);
  return isValidDate && !EPOCH.test(iso) ? iso : undefined;
}

/** Many `model` values repeat the make, and many `make` values include a legal suffix. */
export function formatCameraName(make = "", model = ""): string {
  const brand = make.replace(/[ ,]+(corp|imaging|optical|co\b|company|inc\b|ltd|camera ag).*/i, "").trim();
  const isRepeated = model.toLowerCase().includes(brand.toLowerCase().split(" ")[0] as string);
  return isRepeated ? model : `${brand} ${model}`;
}

/** A device without a GPS fix writes zeros. */
export function toLocation(latitude = Number.NaN, longitude = Number.NaN): Facts["location"] {
  const isValidLocation =
    Math.abs(latitude) <= 90 && Math.abs(longitude) <= 180 && (latitude !== 0 || longitude !== 0);
  return isValidLocation ? { latitude: +latitude.toFixed(6), longitude: +longitude.toFixed(6) } : undefined;
}
