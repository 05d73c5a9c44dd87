import { useRef, useState } from "preact/hooks";
import type { ThumbnailError } from "../../client/index.ts";
import { usePreference } from "../data/preferences.ts";
import { useAbortableLayoutEffect } from "../effects.ts";
import { Icon, IconButton } from "./icon.tsx";

/** Reports a lost connection, and each missing converter that a card has reported since the last Refresh. */
export function Notices({ generation, disconnected }: { generation: number; disconnected: boolean }) {
  const [errors, setErrors] = useState<ThumbnailError[]>([]);
  const [dismissed, setDismissed] = usePreference<string[]>("dismissed", [], "sessionStorage");

  useAbortableLayoutEffect([generation], (signal) => {
    const handleThumbnailError = (event: Event) => {
      const error: ThumbnailError = (event as CustomEvent).detail;
      if (error.code !== "converter-missing") return;
      setErrors((previous) =>
        previous.some(({ install }) => install === error.install) ? previous : [...previous, error],
      );
    };
    setErrors([]);
    document.addEventListener("thumbnail-error", handleThumbnailError, { signal });
  });

  const dismissNotice = (install = "") => setDismissed([...dismissed, install]);

  return (
    <aside class="notices" aria-label="Notices" aria-live="polite">
      {disconnected && (
        <div class="notice">
          <Icon name="offline" />
          <p>
            <strong>Disconnected from the server.</strong> Trying again; this list may be out of date.
          </p>
        </div>
      )}
      {errors
        .filter(({ install = "" }) => !dismissed.includes(install))
        .map(({ message, install }) => (
          <div class="notice" key={install}>
            <Icon name="alert" />
            <div>
              <p>
                <strong>{install ? message.split(/(?<=\.) /)[0] : message}</strong> Install it, then press
                Refresh.
              </p>
              {install && <Command text={install} />}
            </div>
            <IconButton icon="close" label="Dismiss" onClick={() => dismissNotice(install)} />
          </div>
        ))}
    </aside>
  );
}

function Command({ text }: { text: string }) {
  const code = useRef<HTMLElement>(null);
  const [copied, setCopied] = useState(false);
  const copyCommand = async () => {
    try {
      await navigator.clipboard.writeText(text);
      setCopied(true);
    } catch {
      // The clipboard API needs a secure context, so over plain HTTP the text is selected instead.
      getSelection()?.selectAllChildren(code.current as HTMLElement);
    }
  };
  const label = copied ? "Copied" : "Copy the command";
  return (
    <span class="command">
      <code ref={code}>{text}</code>
      <IconButton icon={copied ? "check" : "copy"} label={label} onClick={copyCommand} />
    </span>
  );
}
