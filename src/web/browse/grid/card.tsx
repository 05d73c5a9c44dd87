import { useRef } from "preact/hooks";
import { type Entry, splitName } from "../data/api.ts";
import { formatCaption } from "../data/entries.ts";
import { onPlainClick } from "../data/navigation.ts";
import type { Theme } from "../data/preferences.ts";
import { Thumbnail } from "../thumbnail.tsx";
import { Name } from "../ui/name.tsx";
import { Scrubber } from "./scrubber.tsx";

interface Props {
  entry: Entry;
  path: string;
  href: string;
  theme: Theme;
  session?: string;
  /** A video's duration in seconds, once it is known. */
  duration?: number;
  left: number;
  top: number;
  dpr: number;
  index: number;
  /** The number of entries, or -1 while the listing is incomplete. */
  count: number;
  selected: boolean;
  tabStop: boolean;
  onFocus(): void;
  onOpen(): void;
}

export function Card(props: Props) {
  const { entry, path, theme, dpr, duration, index } = props;
  // When the event stream disconnects, a card retains its image; only new cards must revalidate.
  const session = useRef(props.session);
  session.current = props.session ?? session.current;
  const file = { entry, path, session: session.current };
  const details = formatCaption(entry);
  const { base } = splitName(entry.name);
  return (
    <a
      class={`card ${entry.type}`}
      role="option"
      href={props.href}
      tabIndex={props.tabStop ? 0 : -1}
      draggable={false}
      aria-label={`${base}, ${details}`}
      aria-describedby={`tile-${index}`}
      aria-selected={props.selected}
      aria-posinset={index + 1}
      aria-setsize={props.count}
      style={{ left: `${props.left}px`, top: `${props.top}px` }}
      onFocus={props.onFocus}
      onClick={onPlainClick(() => {
        ignoreSecondClick();
        props.onOpen();
      })}
    >
      <span class="tile" id={`tile-${index}`}>
        {/* A collage has a smaller area, which the element measures. */}
        <Thumbnail {...file} theme={theme} dpr={entry.type === "file" ? dpr : undefined} alt="" />
        {duration !== undefined && <Scrubber {...file} dpr={dpr} duration={duration} />}
      </span>
      <Name name={base} title={entry.name} />
      <span class="details">{details}</span>
    </a>
  );
}

/** The first click of a double click opens a card, and the second would hit the element that replaces it. */
function ignoreSecondClick(): void {
  const controller = new AbortController();
  const suppressEvent = (event: MouseEvent) => {
    if (event.detail < 2) return controller.abort();
    event.preventDefault();
    event.stopPropagation();
  };
  for (const type of ["mousedown", "click", "dblclick"] as const)
    addEventListener(type, suppressEvent, { capture: true, signal: controller.signal });
}
