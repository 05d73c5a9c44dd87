import { useLayoutEffect, useState } from "preact/hooks";
import { ThumbnailError } from "../../client/index.ts";
import { PlaceholderThumbnail, Thumbnail } from "../thumbnail.tsx";
import { Spinner } from "../ui/empty-state.tsx";
import { Player } from "./player.tsx";
import type { ThumbnailOutcome, ViewedFile } from "./viewed-file.ts";

interface Props {
  file: ViewedFile;
  kind: "video" | "audio";
  isHidden: boolean;
  onOutcome(outcome: ThumbnailOutcome): void;
}

/** A video, or an audio player below its cover or waveform. An unplayable file shows its thumbnail. */
export function Media({ file, kind, isHidden, onOutcome }: Props) {
  const [outcome, setOutcome] = useState<ThumbnailOutcome>();
  const [playbackError, setPlaybackError] = useState<{ kind: string; reason: string }>();
  // An audio-only .mp4 fails as a video, and then plays as audio.
  const isPlayable = playbackError?.kind !== kind;
  const failure = outcome instanceof ThumbnailError ? outcome : undefined;

  const handleOutcome = (result: ThumbnailOutcome) => {
    setOutcome(result);
    onOutcome(result);
  };

  useLayoutEffect(() => setOutcome(undefined), [isHidden]);

  const layout = isPlayable ? kind : "unplayable";
  return (
    <figure class={`${layout} ${outcome ? "" : "waiting"} ${failure ? "failed" : ""}`}>
      <div class="thumbnails">
        {!isHidden && !outcome && <PlaceholderThumbnail {...file} onOutcome={onOutcome} />}
        {!isHidden && !(isPlayable && kind === "video") && (
          <Thumbnail {...file} theme="dark" preview onOutcome={handleOutcome} />
        )}
        {!outcome && !isPlayable && <Spinner />}
      </div>
      {isPlayable ? (
        <Player {...file} kind={kind} onUnplayable={(reason) => setPlaybackError({ kind, reason })} />
      ) : (
        <figcaption aria-live="polite">
          {failure?.message ?? `${playbackError?.reason} Download it to play it elsewhere.`}
        </figcaption>
      )}
    </figure>
  );
}
