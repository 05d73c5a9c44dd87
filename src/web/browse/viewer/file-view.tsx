import { useLayoutEffect, useState } from "preact/hooks";
import type { Facts } from "../../../common/metadata.ts";
import { ThumbnailError } from "../../client/index.ts";
import { type Entry, joinChildPath, loader } from "../data/api.ts";
import { guessKind, isOffice } from "../data/entries.ts";
import type { Navigation } from "../data/navigation.ts";
import type { Theme } from "../data/preferences.ts";
import { useAbortableEffect } from "../effects.ts";
import { PlaceholderThumbnail } from "../thumbnail.tsx";
import { Spinner } from "../ui/empty-state.tsx";
import { Controls, createLazyComponent, Failure, Switch } from "./controls.tsx";
import { Media } from "./media.tsx";
import { Photo } from "./photo.tsx";
import { fetchApiResult, useApiResult } from "./use-api-result.ts";
import { getAlternateViewLabel, selectView, type ThumbnailOutcome } from "./viewed-file.ts";

const Pages = createLazyComponent(async () => (await import("./pages.tsx")).Pages);
const Reader = createLazyComponent(async () => (await import("./reader.tsx")).Reader);
const MetadataPanel = createLazyComponent(async () => (await import("./metadata-panel.tsx")).MetadataPanel);

interface Props {
  navigation: Navigation;
  entry: Entry;
  /** Displays nothing and retains no image, but keeps a player running and preserves a reader's scroll position. */
  isHidden: boolean;
  /** The files to prefetch, in order of likelihood. */
  neighbors: Entry[];
  theme: Theme;
  showsMetadata: boolean;
  onRetry(): void;
}

/** Shows one file in the view for its format, with its metadata panel. */
export function FileView({ navigation, entry, isHidden, neighbors, theme, showsMetadata, onRetry }: Props) {
  const { path: directory, page } = navigation.urlState;
  const path = joinChildPath(directory, entry.name);
  const file = { entry, path, theme };
  const [renderedFormat, setRenderedFormat] = useState<string>();
  const [isLoaded, setLoaded] = useState(false);
  const [failure, setFailure] = useState<ThumbnailError>();
  const [isUnreadable, setUnreadable] = useState(false);
  const [isAlternateView, setAlternateView] = useState(false);

  // Counting a document's pages may require laying out all of them, which must not delay the first.
  const guessedView = selectView(entry, renderedFormat);
  const isMedia = guessedView === "video" || guessedView === "audio";
  const needsMetadata = guessedView === "pages" ? isLoaded : showsMetadata || !isMedia;
  const infoResult = useApiResult<Facts>("info", needsMetadata ? { path, v: entry.version } : undefined);
  const metadata = infoResult instanceof ThumbnailError ? undefined : infoResult;
  const format = renderedFormat ?? metadata?.format;
  const defaultView = selectView(entry, format, metadata) ?? (infoResult && "photo");
  const view = isAlternateView ? "reader" : defaultView === "reader" && isUnreadable ? "photo" : defaultView;
  const alternateLabel = getAlternateViewLabel(format, metadata);

  const recordFormat = (outcome: ThumbnailOutcome) =>
    "format" in outcome && setRenderedFormat(outcome.format);
  const onOutcome = (outcome: ThumbnailOutcome) => {
    recordFormat(outcome);
    setLoaded(true);
    if (outcome instanceof ThumbnailError) setFailure(outcome);
  };
  // A file with a text extension may not contain text, and a server may not offer the route.
  const onContentError = (error: ThumbnailError) =>
    !isAlternateView && ["unsupported", "not-found"].includes(error.code)
      ? setUnreadable(true)
      : setFailure(error);
  useLayoutEffect(() => setFailure(undefined), [isHidden, view, isAlternateView]);
  // LibreOffice renders one file at a time, and this file's next pages have priority.
  const shouldPrefetch = (neighbor: Entry) =>
    !isOffice(format) || metadata?.pages === 1 || !["document", "slides"].includes(guessKind(neighbor));
  useNeighborPrefetch(isLoaded && !isHidden ? neighbors.filter(shouldPrefetch) : [], directory, theme);

  const toggle = alternateLabel && (
    <Switch label={alternateLabel} isOn={isAlternateView} onChange={setAlternateView} />
  );
  const renderView = () => {
    if (view === "video" || view === "audio")
      return <Media file={file} kind={view} isHidden={isHidden} onOutcome={recordFormat} />;
    if (failure)
      return (
        <>
          {!isHidden && <Failure error={failure} onRetry={onRetry} />}
          <Controls>{toggle}</Controls>
        </>
      );
    if (view === "reader")
      return (
        <Reader
          file={file}
          verbatim={isAlternateView && alternateLabel === "Source"}
          onLoad={() => setLoaded(true)}
          onFailure={onContentError}
        >
          {toggle}
        </Reader>
      );
    if (view === "pages")
      return (
        <Pages
          file={file}
          isHidden={isHidden}
          pageCount={infoResult && (metadata?.pages ?? "unknown")}
          firstPage={page ?? 1}
          onPage={(page) => navigation.replace({ page })}
          onOutcome={onOutcome}
        >
          {toggle}
        </Pages>
      );
    if (isHidden) return null;
    if (view === "photo")
      return (
        <Photo file={file} metadata={metadata} onPlaceholderOutcome={recordFormat} onOutcome={onOutcome}>
          {toggle}
        </Photo>
      );
    return (
      <div class="pending">
        <PlaceholderThumbnail {...file} onOutcome={recordFormat} />
        <Spinner />
      </div>
    );
  };
  return (
    <>
      <div class={`stage ${isHidden ? "invisible" : ""}`}>{renderView()}</div>
      {showsMetadata && !isHidden && <MetadataPanel entry={entry} result={infoResult} />}
    </>
  );
}

/** Prefetches the initial content of `neighbors`, sequentially. */
function useNeighborPrefetch(neighbors: Entry[], directory: string, theme: Theme): void {
  const key = neighbors.map(({ name, version }) => `${name}/${version}`).join("/");
  useAbortableEffect([key], async (signal) => {
    for (const entry of neighbors) {
      const { name, version } = entry;
      const [path, view] = [joinChildPath(directory, name), selectView(entry)];
      if (view === "reader") await fetchApiResult("content", { path, v: version }, signal);
      // A failure is ignored, since the file's own view repeats the request and shows the error.
      if (view === "photo" || view === "pages")
        await loader.load({ path, version, theme, preview: true }, { signal }).catch(() => {});
    }
  });
}
