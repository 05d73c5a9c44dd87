export { ProofsheetError } from "../../common/errors.ts";
export type { Manifest, Rendition } from "../../sync/manifest/manifest.ts";
export { derivedPath, originalOf } from "../../sync/manifest/mapping.ts";
export { type AlbumItem, type ListOptions, listAlbums, listAssets } from "./albums.ts";
export {
  type Asset,
  type AssetOptions,
  loadAsset,
  loadAssetSync,
  parseManifest,
  readManifest,
  resolveAssetSync,
} from "./asset.ts";
export { type ImgOptions, img, picture, type VideoOptions, video } from "./html.ts";
export { placeholderUrl } from "./placeholder.ts";
export { type ImgProps, imgAttributes } from "./props.ts";
export { largestUrl, renditionUrl, srcset } from "./urls.ts";
