/** Returns a deep copy of `value` in which each object is replaced with the result of `replace`, unless that is `false`. */
export function replaceObjects(value: unknown, replace: (value: object) => object | false): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => replaceObjects(item, replace));
  return (
    replace(value) ||
    Object.fromEntries(Object.entries(value).map(([key, item]) => [key, replaceObjects(item, replace)]))
  );
}
