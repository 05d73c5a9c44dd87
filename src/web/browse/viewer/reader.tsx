import type { ComponentChildren } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import type { Content } from "../../../text/content.ts";
import { palettes, toHexColor } from "../../../text/palette.ts";
import { ThumbnailError } from "../../client/index.ts";
import { Spinner } from "../ui/empty-state.tsx";
import { Blocks } from "./blocks.tsx";
import { Controls, Switch } from "./controls.tsx";
import { useApiResult } from "./use-api-result.ts";
import type { ViewedFile } from "./viewed-file.ts";

interface Props {
  file: ViewedFile;
  verbatim: boolean;
  onLoad(): void;
  onFailure(error: ThumbnailError): void;
  children: ComponentChildren;
}

/** Shows a file as text. All of it is in the DOM, so that find, selection and screen readers work on any part. */
export function Reader({ file: { entry, path, theme }, verbatim, onLoad, onFailure, children }: Props) {
  const query = { path, v: entry.version, ...(verbatim && { verbatim: "1" }) };
  const result = useApiResult<Content>("content", query);
  const content = result instanceof ThumbnailError ? undefined : result;
  const [wrapOverride, setWrap] = useState<boolean>();
  const isWrapped = wrapOverride ?? content?.layout === "prose";
  const blocks = useMemo(() => content && <Blocks content={content} />, [content]);
  const colorProperties = Object.entries(palettes[theme]).map(([name, rgb]) => [
    `--${name}`,
    toHexColor(rgb),
  ]);

  useEffect(() => {
    if (result instanceof ThumbnailError) onFailure(result);
    else if (result) onLoad();
  }, [result]);

  return (
    <>
      {content ? (
        <section
          class={`reader scrollable ${content.layout} ${isWrapped ? "wrapped" : ""}`}
          style={{ colorScheme: theme, ...Object.fromEntries(colorProperties) }}
          // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must reach a scroll container
          tabIndex={0}
          aria-label={`Content of ${entry.name}`}
        >
          {blocks}
        </section>
      ) : (
        <div class="pending">
          <Spinner />
        </div>
      )}
      {content?.cutAt && (
        <p class="footnote">Only the first {content.cutAt} are shown. Download the file for the rest.</p>
      )}
      <Controls>
        {(content?.layout === "code" || content?.layout === "prose") && (
          <Switch label="Wrap" isOn={isWrapped} onChange={setWrap} />
        )}
        {children}
      </Controls>
    </>
  );
}
