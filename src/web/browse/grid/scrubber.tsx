import { useEffect, useRef, useState } from "preact/hooks";
import { type Entry, loader } from "../data/api.ts";
import { formatClockDuration } from "../data/entries.ts";
import { useAbortableEffect, waitAndCheckActive } from "../effects.ts";
import { clamp } from "../measure.ts";

interface Props {
  entry: Entry;
  path: string;
  session?: string;
  dpr: number;
  duration: number;
}

/** The pointer selects among a few fixed frames, so that each is rendered once and then cached. */
const FRAME_COUNT = 10;
/** A pointer that only crosses the card starts no job. */
const HOVER_DELAY_MS = 150;
const POLL_INTERVAL_MS = 30;

/**
 * An overlay on a video's thumbnail. It shows the duration and, on hover, the frame at the pointer's relative position.
 */
export function Scrubber({ entry, path, session, dpr, duration }: Props) {
  const [frameIndex, setFrameIndex] = useState<number>();
  const [frame, setFrame] = useState<{ frameIndex: number; url: string }>();
  const targetIndex = useRef(frameIndex);
  targetIndex.current = frameIndex;
  const isHovered = frameIndex !== undefined;
  const getFrameTime = (index: number) => Number((((index + 0.5) / FRAME_COUNT) * duration).toFixed(2));

  // One frame loads at a time, and is not aborted when the pointer moves, or a moving pointer would never show a frame.
  useAbortableEffect([isHovered, entry.version], async (signal) => {
    if (!isHovered) return;
    signal.addEventListener("abort", () => setFrame(undefined));
    let displayedIndex: number | undefined;
    let delayMs = HOVER_DELAY_MS;
    while (await waitAndCheckActive(delayMs, signal)) {
      delayMs = POLL_INTERVAL_MS;
      const frameIndex = targetIndex.current;
      if (frameIndex === undefined || frameIndex === displayedIndex) continue;
      const request = { path, version: entry.version, session, dpr, time: getFrameTime(frameIndex) };
      // The card's thumbnail stays if a frame fails to load.
      const image = await loader.load(request, { signal }).catch(() => undefined);
      if (image && !signal.aborted) setFrame({ frameIndex, url: URL.createObjectURL(image.blob) });
      displayedIndex = frameIndex;
    }
  });

  useEffect(() => frame && (() => URL.revokeObjectURL(frame.url)), [frame]);

  return (
    <span
      class="scrubber"
      onPointerMove={({ pointerType, clientX, currentTarget }) => {
        const { left, width } = currentTarget.getBoundingClientRect();
        const index = Math.floor(((clientX - left) / width) * FRAME_COUNT);
        if (pointerType !== "touch") setFrameIndex(clamp(index, 0, FRAME_COUNT - 1));
      }}
      onPointerLeave={() => setFrameIndex(undefined)}
    >
      {frame && <img src={frame.url} alt="" draggable={false} />}
      {isHovered && <span class="progress" style={{ scale: `${(frameIndex + 0.5) / FRAME_COUNT} 1` }} />}
      <span class="duration">
        {frame && `${formatClockDuration(getFrameTime(frame.frameIndex))} / `}
        {formatClockDuration(Math.max(1, duration))}
      </span>
    </span>
  );
}
