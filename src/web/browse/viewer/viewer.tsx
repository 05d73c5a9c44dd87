import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { buildApiUrl, type Entry, joinChildPath, loader } from "../data/api.ts";
import { formatCount, formatDetails } from "../data/entries.ts";
import type { Navigation } from "../data/navigation.ts";
import { type Theme, usePreference } from "../data/preferences.ts";
import { Message, Spinner } from "../ui/empty-state.tsx";
import { Icon, IconButton } from "../ui/icon.tsx";
import { useKeys } from "../use-keys.ts";
import { FileView } from "./file-view.tsx";
import { useSwipe } from "./gestures.ts";

interface Props {
  navigation: Navigation;
  name: string;
  entries: Entry[];
  complete: boolean;
  theme: Theme;
}

const NOT_FOUND_TEXT = "It may be hidden, or have been moved, renamed or deleted.";

/** The large preview of one file, with navigation to its neighbors. */
export function Viewer({ navigation, name, entries, complete, theme }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const [showsMetadata, setShowsMetadata] = usePreference("showsFacts", false);
  const [attempt, setAttempt] = useState(0);
  const files = useMemo(() => entries.filter(({ type }) => type === "file"), [entries]);
  const index = useMemo(() => files.findIndex((file) => file.name === name), [files, name]);
  const entry = files[index];
  const downloadUrl = buildApiUrl("raw", {
    path: joinChildPath(navigation.urlState.path, name),
    download: "1",
  });
  // If the file is removed, the one that took its position is next.
  const lastIndex = useRef(0);
  if (entry) lastIndex.current = index;
  // While the directory reloads, the file view is hidden but stays mounted, so that a hidden tab keeps playing.
  const displayedEntry = useRef(entry);
  if (entry || complete || displayedEntry.current?.name !== name) displayedEntry.current = entry;
  const previous = files[lastIndex.current - 1];
  const next = files[lastIndex.current + (entry ? 1 : 0)];
  const viewFile = (file?: Entry) => file && navigation.replace({ view: file.name, page: undefined });
  const toggleMetadata = () => setShowsMetadata(!showsMetadata);
  const swipeHandlers = useSwipe((direction) => viewFile(direction > 0 ? next : previous));

  useLayoutEffect(() => dialog.current?.showModal(), []);
  // Focus is on the dialog itself, so that Space closes it instead of pressing its first button.
  useLayoutEffect(() => {
    if (!document.activeElement?.matches("dialog .icon-button:is(.previous, .next)")) dialog.current?.focus();
  }, [name]);

  useKeys(({ key, altKey, shiftKey, repeat, target }) => {
    const element = target as Element;
    // A focused player seeks with these keys, a field takes text, and a button is pressed with Space.
    const isHandledByTarget = element.matches(`video, audio, input${key === " " ? ", button" : ""}`);
    if (altKey || shiftKey || isHandledByTarget || shouldScrollOnKey(key, element)) return false;
    const moves = { ArrowLeft: previous, ArrowRight: next, Home: files[0], End: files.at(-1) };
    if (key in moves) viewFile(moves[key as keyof typeof moves]);
    else if (key === "i") toggleMetadata();
    else if (key !== " ") return false;
    else if (!repeat) navigation.closePreview();
    return true;
  });

  const handleRetry = () => {
    loader.refresh();
    setAttempt(attempt + 1);
    dialog.current?.focus();
  };

  return (
    <dialog
      class="viewer"
      ref={dialog}
      tabIndex={-1}
      aria-label={`Preview of ${name}`}
      onClose={navigation.closePreview}
      {...swipeHandlers}
    >
      <header>
        <IconButton icon="close" label="Close" onClick={navigation.closePreview} />
        <div aria-live="polite">
          <h2 dir="auto">{name}</h2>
          {entry && (
            <p>{`File ${formatCount(index + 1)} of ${formatCount(files.length)} · ${formatDetails(entry)}`}</p>
          )}
        </div>
        <IconButton icon="info" label="Details" pressed={showsMetadata} onClick={toggleMetadata} />
        {entry && (
          <a class="button" href={downloadUrl} download={name}>
            <Icon name="download" />
            <span>Download</span>
          </a>
        )}
      </header>
      <IconButton
        icon="previous"
        label="Previous"
        unavailable={!previous}
        onClick={() => viewFile(previous)}
      />
      {displayedEntry.current && (
        <FileView
          key={`${name}/${displayedEntry.current.version}/${attempt}`}
          navigation={navigation}
          entry={displayedEntry.current}
          isHidden={!entry}
          neighbors={[next, previous].filter((file) => file !== undefined)}
          theme={theme}
          showsMetadata={showsMetadata}
          onRetry={handleRetry}
        />
      )}
      {!entry && (
        <div class="stage">
          {complete ? (
            <Message icon="alert" title="This file is not here" text={NOT_FOUND_TEXT} />
          ) : (
            <Spinner />
          )}
        </div>
      )}
      <IconButton icon="next" label="Next" unavailable={!next} onClick={() => viewFile(next)} />
    </dialog>
  );
}

/** Whether `key` should scroll an element instead of navigating. Vertical keys focus that element first. */
function shouldScrollOnKey(key: string, target: Element): boolean {
  if (key === "ArrowLeft") return target.scrollLeft > 0;
  if (key === "ArrowRight")
    return target.matches(".scrollable") && target.scrollLeft + target.clientWidth < target.scrollWidth - 1;
  if (!/^(Arrow|Page)(Up|Down)$|^Home$|^End$/.test(key)) return false;
  const scroller =
    target.closest<HTMLElement>(".metadata") ?? document.querySelector<HTMLElement>("dialog .scrollable");
  if (!scroller || scroller.scrollHeight <= scroller.clientHeight) return false;
  scroller.focus();
  return true;
}
