import { useRef, useState } from "preact/hooks";
import type { Facts } from "../../../common/metadata.ts";
import type { Entry } from "../data/api.ts";
import { useAbortableLayoutEffect } from "../effects.ts";
import { playMedia } from "./playback.ts";

interface Props {
  kind: "video" | "audio";
  path: string;
  entry: Entry;
  /** `reason` is a sentence for the user. */
  onUnplayable(reason: string): void;
}

/** Plays a video or audio file. While it is mounted, Space toggles playback. */
export function Player({ kind, path, entry, onUnplayable }: Props) {
  const ref = useRef<HTMLVideoElement>(null);
  const [metadata, setMetadata] = useState<Facts>();
  const [isWaiting, setWaiting] = useState(false);
  useAbortableLayoutEffect([kind, path, entry.version], async (signal) => {
    const player = ref.current as HTMLVideoElement;
    // The capture phase runs before the viewer's handler, which would close the viewer.
    document.addEventListener("keydown", (event) => toggleOnSpace(event, player), { capture: true, signal });
    const hooks = { onMetadata: setMetadata, onWaiting: setWaiting };
    const error = await playMedia(player, { path, v: entry.version }, signal, hooks);
    const noun = kind === "audio" ? "recording" : "video";
    if (!signal.aborted) onUnplayable(error?.message ?? `This browser cannot play this ${noun}.`);
  });
  const Tag = kind as "video";
  // The player's size is fixed, since a stream's frame size changes with its level.
  const { width, height } = metadata ?? {};
  const sizeProps =
    kind === "video" && width ? { class: "sized", style: { "--width": width, "--height": height } } : {};
  return (
    <>
      <Tag ref={ref} {...sizeProps} aria-label={entry.name} controls autoplay playsinline />
      {isWaiting && (
        <p class="player-notice" role="alert">
          The server cannot be reached. This will play on when it is back.
        </p>
      )}
    </>
  );
}

function toggleOnSpace(event: KeyboardEvent, player: HTMLMediaElement): void {
  if (event.key !== " " || (event.target as Element).matches("video, audio, button, input")) return;
  event.preventDefault();
  if (event.repeat) return;
  if (player.paused) player.play().catch(() => {});
  else player.pause();
}
