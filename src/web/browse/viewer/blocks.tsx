// Renders content blocks as elements. The user's text only ever becomes text nodes.
import type { ComponentChildren } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import type { Content, ContentBlock, Table } from "../../../text/content.ts";
import { countColumns, type Span, truncateText } from "../../../text/span.ts";

/** The number of lines, cells or blocks rendered per update. The browser lays out a chunk only near the viewport. */
const CHUNK_SIZE = 500;
/** In characters. Longer cells wrap. */
const MAX_COLUMN_CHARS = { standalone: 60, inDocument: 32 };

export function Blocks({ content: { layout, blocks } }: { content: Content }) {
  const renderBlocks = (part: ContentBlock[]) => part.map((block) => renderNestedBlock(block, layout));
  const { chunks } = useChunks(blocks, CHUNK_SIZE, renderBlocks);
  const isEmpty = blocks.every((block) => block.kind === "code" && block.lines.length === 0);
  return isEmpty ? <p class="empty">There is nothing to read in this file.</p> : chunks;
}

/** Renders a long list incrementally, so that its start appears immediately and the page stays responsive. */
function useChunks<T>(items: T[], size: number, render: (part: T[], start: number) => ComponentChildren) {
  const [count, setCount] = useState(1);
  const chunks = useMemo<ComponentChildren[]>(() => [], [items]);
  // Preact skips an element that it has already rendered.
  for (let start = chunks.length * size; chunks.length < count && start < items.length; start += size)
    chunks.push(render(items.slice(start, start + size), start));
  useEffect(() => {
    if (count * size < items.length) setCount(count + 4);
  }, [count, items]);
  // Space is reserved for pending rows, so that the last rendered row does not look like the end.
  const pendingCount = items.length - count * size;
  const marginBottom = pendingCount > 0 ? `calc(${pendingCount} * var(--row))` : undefined;
  return { chunks: [...chunks], marginBottom };
}

function renderNestedBlock(block: ContentBlock, layout: Content["layout"]) {
  return block.nesting.reduceRight(
    (inner, kind) => (kind === "quote" ? <blockquote>{inner}</blockquote> : <div class="item">{inner}</div>),
    renderBlock(block, layout),
  );
}

function renderBlock(block: ContentBlock, layout: Content["layout"]) {
  switch (block.kind) {
    case "paragraph": {
      const Tag = (block.level ? `h${block.level}` : "p") as "p";
      return (
        <Tag dir="auto">
          {block.bullet && <span class="bullet">{block.bullet} </span>}
          {block.spans.map(renderSpan)}
        </Tag>
      );
    }
    case "code":
      return <Lines lines={block.lines} isOutput={block.isOutput} isProse={layout === "prose"} />;
    case "table":
      return <TableBlock {...block.table} isStandalone={layout === "table"} />;
    case "picture":
      return <img src={`data:${block.mime};base64,${block.base64}`} alt="A cell's output" />;
    case "rule":
      return <hr />;
  }
}

function Lines({ lines, isOutput, isProse }: { lines: Span[][]; isOutput?: boolean; isProse: boolean }) {
  const { chunks, marginBottom } = useChunks(lines, CHUNK_SIZE, (part, start) => (
    <div class="chunk" style={{ "--rows": part.length }}>
      {part.map((line, index) => (
        <div dir={isProse ? "auto" : undefined} data-line={start + index + 1}>
          {line.map(renderSpan)}
          {"\n"}
        </div>
      ))}
    </div>
  ));
  const style = { "--digits": String(lines.length).length, marginBottom };
  return (
    <div class={`lines ${isOutput ? "output" : ""}`} style={style}>
      {chunks}
    </div>
  );
}

/** Column widths are computed from text length, since rows that are not laid out cannot be measured. */
function TableBlock({ rows, hasHeader, alignsRight, isStandalone }: Table & { isStandalone: boolean }) {
  const { body, styles, width } = useMemo(() => {
    const maxChars = MAX_COLUMN_CHARS[isStandalone ? "standalone" : "inDocument"];
    const measureCell = (cell?: Span) => countColumns(truncateText(cell?.text ?? "", maxChars));
    const widths = (rows[0] ?? []).map(
      (_, column) => 4 + rows.reduce((maxLength, row) => Math.max(maxLength, measureCell(row[column])), 1),
    );
    const getAlignment = (column: number) => (alignsRight?.[column] ? "right" : "left");
    return {
      body: rows.slice(hasHeader ? 1 : 0),
      styles: widths.map((chars, column) => `width:${chars}ch;text-align:${getAlignment(column)}`),
      width: widths.reduce((sum, chars) => sum + chars, 0),
    };
  }, [rows]);
  const renderRow = (row: Span[], Cell: "th" | "td") => (
    <tr>
      {row.map((cell, columnIndex) => (
        <Cell style={styles[columnIndex]}>{renderSpan(Cell === "th" ? { ...cell, bold: true } : cell)}</Cell>
      ))}
    </tr>
  );
  // An even number, so that row striping continues across chunks.
  const size = 2 * Math.ceil(CHUNK_SIZE / styles.length);
  const { chunks, marginBottom } = useChunks(body, size, (part) => (
    <tbody class="chunk" style={{ "--rows": part.length }}>
      {part.map((row) => renderRow(row, "td"))}
    </tbody>
  ));
  return (
    <div class="cells">
      <table style={{ "--width": `${width}ch`, marginBottom }}>
        {hasHeader && <thead>{renderRow(rows[0] ?? [], "th")}</thead>}
        {chunks}
      </table>
    </div>
  );
}

function renderSpan({ text, colour, bold, italic, struck, code, link }: Span): ComponentChildren {
  let node: ComponentChildren = text;
  if (code) node = <code>{node}</code>;
  if (bold) node = <strong>{node}</strong>;
  if (italic) node = <em>{node}</em>;
  if (struck) node = <s>{node}</s>;
  if (link)
    return (
      <a href={link} target="_blank" rel="noreferrer" title={link}>
        {node}
      </a>
    );
  return colour ? <span style={`color:var(--${colour})`}>{node}</span> : node;
}
