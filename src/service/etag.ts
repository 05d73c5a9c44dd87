import { hash } from "node:crypto";
import type { Asset } from "../operations/operation.ts";

export function computeDigest(text: string): string {
  return hash("sha256", text).slice(0, 40);
}

export function computeEtag(key: string, assets: Asset[] = []): string {
  return `"${computeDigest(key + JSON.stringify(assets))}"`;
}
