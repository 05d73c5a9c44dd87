/** Whether `value` is an object other than `null` or an array. */
export function isObject(value: unknown): value is object {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Deep-merges `overrides` over `base`. */
export function mergeDeep<T extends object>(base: T, overrides: object): T {
  const result = { ...base } as Record<string, unknown>;
  for (const [key, value] of Object.entries(overrides)) {
    const baseValue = result[key];
    if (value !== undefined)
      result[key] = isObject(baseValue) && isObject(value) ? mergeDeep(baseValue, value) : value;
  }
  return result as T;
}
