import { useState } from "preact/hooks";
import { Icon } from "../ui/icon.tsx";

interface Props {
  /** How far down the grid is scrolled, from 0 to 1. */
  fraction: number;
  viewHeight: number;
  /** The position label, displayed while the handle is dragged. */
  label: string;
  onDrag(fraction: number): void;
}

const HANDLE_HEIGHT = 56;

/** A drag handle for a long grid on touch screens, whose scroll bars cannot be dragged. */
export function FastScroll({ fraction, viewHeight, label, onDrag }: Props) {
  const [dragStart, setDragStart] = useState<{ y: number; fraction: number }>();
  const trackLength = viewHeight - HANDLE_HEIGHT;
  return (
    <div class="fast-scroll" aria-hidden="true">
      <div
        class="handle"
        style={{ top: `${fraction * trackLength}px`, height: `${HANDLE_HEIGHT}px` }}
        onPointerDown={({ currentTarget, pointerId, clientY }) => {
          currentTarget.setPointerCapture(pointerId);
          setDragStart({ y: clientY, fraction });
        }}
        onPointerMove={({ clientY }) =>
          dragStart && onDrag(dragStart.fraction + (clientY - dragStart.y) / trackLength)
        }
        onPointerUp={() => setDragStart(undefined)}
        onPointerCancel={() => setDragStart(undefined)}
      >
        {dragStart && <bdi>{label}</bdi>}
        <Icon name="drag" />
      </div>
    </div>
  );
}
