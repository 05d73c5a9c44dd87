import { useLayoutEffect, useState } from "preact/hooks";

export type Theme = "light" | "dark";

/** The minimum width of a card, in CSS pixels on a wide screen. */
export const cardSizes = { min: 120, max: 360, step: 20, initial: 200 };

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

/** The theme and a function that toggles it. Toggling back to the system's theme follows the system again. */
export function useTheme(): [Theme, () => void] {
  const [preferredTheme, setPreferredTheme] = usePreference<Theme | null>("theme", null);
  const [systemIsDark, setSystemIsDark] = useState(prefersDark.matches);
  const systemTheme = systemIsDark ? "dark" : "light";
  const theme = preferredTheme ?? systemTheme;
  useLayoutEffect(() => {
    prefersDark.onchange = ({ matches }) => setSystemIsDark(matches);
    document.documentElement.style.colorScheme = theme;
  }, [theme]);
  const oppositeTheme = theme === "dark" ? "light" : "dark";
  return [theme, () => setPreferredTheme(oppositeTheme === systemTheme ? null : oppositeTheme)];
}

/** Like `useState`, but the value persists in `area` under `key`. */
export function usePreference<Value>(key: string, initial: Value, area: StorageArea = "localStorage") {
  const [value, setValue] = useState(() => readStored<Value>(area, key) ?? initial);
  const saveValue = (next: Value) => {
    writeStored(area, key, next);
    setValue(next);
  };
  return [value, saveValue] as const;
}

type StorageArea = "localStorage" | "sessionStorage";

/** A browser may block storage. Reads then return `undefined`, and writes are ignored. */
export function readStored<Value>(area: StorageArea, key: string): Value | undefined {
  try {
    return JSON.parse(window[area].getItem(`proofsheet.${key}`) ?? "null") ?? undefined;
  } catch {
    return undefined;
  }
}

export function writeStored(area: StorageArea, key: string, value: unknown): void {
  try {
    window[area].setItem(`proofsheet.${key}`, JSON.stringify(value));
  } catch {}
}
