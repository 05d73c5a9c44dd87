// Components shared by the preview's views.
import type { ComponentChildren, ComponentType } from "preact";
import { useEffect, useState } from "preact/hooks";
import { ThumbnailError } from "../../client/index.ts";
import { Message, Spinner } from "../ui/empty-state.tsx";
import { IconButton } from "../ui/icon.tsx";
import { useKeys } from "../use-keys.ts";

const ZOOM_STEP = 1.5;
/** The errors that a retry would only repeat. */
const PERMANENT_ERROR_CODES = ["unsupported", "corrupt", "encrypted", "too-large"];

/** The bar below a view. */
export function Controls({ children }: { children: ComponentChildren }) {
  return <div class="controls">{children}</div>;
}

export function Switch(props: { label: string; isOn: boolean; onChange(isOn: boolean): void }) {
  return (
    <button type="button" aria-pressed={props.isOn} onClick={() => props.onChange(!props.isOn)}>
      {props.label}
    </button>
  );
}

interface ZoomProps {
  /** Absent while the view is fitted. */
  scale?: number;
  canZoomOut: boolean;
  canZoomIn: boolean;
  onZoom(factor: number): void;
  onToggle(): void;
}

/** The zoom buttons, and their keys. */
export function ZoomButtons({ scale, canZoomOut, canZoomIn, onZoom, onToggle }: ZoomProps) {
  const [zoomIn, zoomOut] = [() => onZoom(ZOOM_STEP), () => onZoom(1 / ZOOM_STEP)];
  const label = scale ? `${Math.round(scale * 100)}%` : "Fit";
  useKeys(({ key, altKey, target }) => {
    if (altKey || (target as Element).matches(key === "Enter" ? "a, button, input" : "input")) return false;
    if (key === "Enter") onToggle();
    else if (key === "+" || key === "=") zoomIn();
    else if (key === "-") zoomOut();
    else return false;
    return true;
  });
  return (
    <>
      <IconButton icon="minus" label="Zoom out" unavailable={!canZoomOut} onClick={zoomOut} />
      <button type="button" class="scale" aria-label={`Zoom: ${label}`} aria-live="polite" onClick={onToggle}>
        {label}
      </button>
      <IconButton icon="plus" label="Zoom in" unavailable={!canZoomIn} onClick={zoomIn} />
    </>
  );
}

export function Failure({ error, onRetry }: { error: ThumbnailError; onRetry(): void }) {
  const icon = error.code === "encrypted" ? "lock" : "alert";
  const isPermanent = PERMANENT_ERROR_CODES.includes(error.code);
  const action = isPermanent ? undefined : { label: "Try again", onClick: onRetry };
  return <Message icon={icon} title="No preview" text={error.message} action={action} />;
}

/** Creates a component whose code is fetched when it is first rendered. */
export function createLazyComponent<Props extends object>(load: () => Promise<ComponentType<Props>>) {
  let Loaded: ComponentType<Props> | undefined;
  return function LazyComponent(props: Props) {
    const [state, setState] = useState<"loaded" | "failed">();
    useEffect(() => {
      load().then(
        (component) => {
          Loaded = component;
          setState("loaded");
        },
        () => setState("failed"),
      );
    }, []);
    if (Loaded) return <Loaded {...props} />;
    if (!state) return <Spinner />;
    // A browser caches a module's load failure until the page is reloaded.
    return <Failure error={ThumbnailError.unreachable()} onRetry={() => location.reload()} />;
  };
}
