import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import { joinPath, loader, splitPath } from "./data/api.ts";
import { useNavigation } from "./data/navigation.ts";
import { cardSizes, usePreference, useTheme } from "./data/preferences.ts";
import { filterEntries, sortEntries } from "./data/sorting.ts";
import { useDirectory } from "./data/use-directory.ts";
import { useDatesTaken } from "./data/use-metadata.ts";
import { useSearch } from "./data/use-search.ts";
import { Grid } from "./grid/grid.tsx";
import { EmptyState } from "./ui/empty-state.tsx";
import { IconButton } from "./ui/icon.tsx";
import { Notices } from "./ui/notices.tsx";
import { StatusBar } from "./ui/status-bar.tsx";
import { Breadcrumbs, Filter, SearchScope, Sort } from "./ui/toolbar.tsx";
import { useKeys } from "./use-keys.ts";
import { Viewer } from "./viewer/viewer.tsx";

export function App() {
  const navigation = useNavigation();
  const { urlState } = navigation;
  const [generation, setGeneration] = useState(0);
  const [theme, toggleTheme] = useTheme();
  const [cardSize, setCardSize] = usePreference("cardSize", cardSizes.initial);
  const directory = useDirectory(navigation, generation);
  const { listing } = directory;
  const rootName = listing.rootName || "Files";
  const query = urlState.includesSubdirectories && !listing.error ? urlState.filter.trim() : "";
  const search = useSearch(directory, query, generation);
  const matches = useMemo(
    () => filterEntries(listing.entries, urlState.filter).concat(search?.entries ?? []),
    [listing.entries, urlState.filter, search?.entries],
  );
  const { datedEntries, progress } = useDatesTaken(directory, matches, urlState.sort === "taken");
  const entries = useMemo(
    () => sortEntries(datedEntries, urlState),
    [datedEntries, urlState.sort, urlState.reversed],
  );
  const complete = listing.complete && (!search || search.end !== undefined);
  const viewProps = { navigation, entries, complete, theme };
  const segments = splitPath(urlState.path);
  const title = urlState.view ?? segments.at(-1) ?? rootName;

  const handleRefresh = () => {
    loader.refresh();
    setGeneration(loader.generation);
  };

  useLayoutEffect(() => {
    document.title = `${title} · proofsheet`;
  }, [title]);

  useKeys(({ key, altKey, target }) => {
    const isUpKey = key === "Backspace" || (altKey && key === "ArrowUp");
    if (!isUpKey || urlState.view || segments.length === 0 || (target as Element).matches("input, select"))
      return false;
    navigation.openDirectory(joinPath(segments.slice(0, -1)));
    return true;
  });

  return (
    <>
      <header class="toolbar">
        <Breadcrumbs navigation={navigation} rootName={rootName} />
        <div class="tools">
          <Filter navigation={navigation} />
          <Sort navigation={navigation} />
        </div>
        <div class="actions">
          <IconButton icon="refresh" label="Refresh" onClick={handleRefresh} />
          <IconButton
            icon={theme === "dark" ? "sun" : "moon"}
            label={`Switch to the ${theme === "dark" ? "light" : "dark"} theme`}
            onClick={toggleTheme}
          />
        </div>
        {urlState.filter && <SearchScope navigation={navigation} />}
      </header>
      <Grid key={directory.id} {...viewProps} directory={directory} cardSize={cardSize}>
        <EmptyState navigation={navigation} listing={listing} search={search} onRetry={handleRefresh} />
      </Grid>
      <Notices generation={generation} disconnected={listing.connection === "disconnected"} />
      <StatusBar
        listing={listing}
        visibleCount={entries.length}
        search={search}
        dateProgress={progress}
        cardSize={cardSize}
        onCardSize={setCardSize}
      />
      {urlState.view && !listing.error && (
        <Viewer key={navigation.visit} {...viewProps} name={urlState.view} />
      )}
    </>
  );
}
