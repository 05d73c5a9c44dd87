/** Returns a key for natural sorting by string comparison: case and accents are ignored, and 2 sorts before 10. */
export function getSortKey(name: string): string {
  const unaccented = /^[ -~]*$/.test(name) ? name : name.normalize("NFD").replace(/[\u0300-\u036f]/g, "");
  return `${unaccented.toLowerCase().replace(/\d+/g, (digits) => digits.padStart(20, "0"))}\0${name}`;
}

/** Returns the name that the sort key `key` was built from. */
export function getNameFromSortKey(key: string): string {
  return key.slice(key.indexOf("\0") + 1);
}
