// The browse page builds tag names from `level`, class names from `layout`, styles from `colour`, and URLs from `link`
// and `mime`. All other strings become text nodes.
import * as z from "zod/mini";
import type { Content, Table } from "../../text/content.ts";
import { palettes } from "../../text/palette.ts";
import type { Span } from "../../text/span.ts";
import { assertValidResult } from "../result.ts";
import { isWithinContentLimits } from "./limits.ts";

const isBoolean = (value: unknown) => typeof value === "boolean";
/** A file may have 250,000 spans, for which a schema would block the event loop several times longer. */
const spanFieldValidators = new Map(
  Object.entries({
    text: (value) => typeof value === "string",
    colour: (value) => typeof value === "string" && Object.hasOwn(palettes.light, value),
    link: (value) => typeof value === "string" && /^(?:https?:\/\/|mailto:)/i.test(value),
    bold: isBoolean,
    italic: isBoolean,
    struck: isBoolean,
    code: isBoolean,
    invisible: isBoolean,
  } satisfies Record<keyof Span, (value: unknown) => boolean>),
);

function isSpan(span: Record<string, unknown> | null): boolean {
  for (const name in span) if (!spanFieldValidators.get(name)?.(span[name])) return false;
  return span?.text !== undefined;
}

function isSpanArray(value: unknown): boolean {
  return Array.isArray(value) && value.every(isSpan);
}

const spansSchema = z.custom<Span[]>(isSpanArray);
const linesSchema = z.custom<Span[][]>((value) => Array.isArray(value) && value.every(isSpanArray));

function isRectangular(rows: Span[][]): boolean {
  return rows.every(({ length }) => length > 0 && length === rows[0]?.length);
}

const tableSchema = z.strictObject({
  rows: linesSchema.check(z.refine(isRectangular, { abort: true })),
  hasHeader: z.boolean(),
  // JSON has `null` for an `undefined` element.
  alignsRight: z.optional(z.array(z.custom<boolean | undefined>((value) => !value || value === true))),
} satisfies Record<keyof Table, z.ZodMiniType>);

const nesting = z.array(z.enum(["list", "quote"]));
const blockSchema = z.discriminatedUnion("kind", [
  z.strictObject({
    kind: z.literal("paragraph"),
    nesting,
    spans: spansSchema,
    level: z.optional(z.literal([1, 2, 3, 4, 5, 6])),
    bullet: z.optional(z.string()),
  }),
  z.strictObject({ kind: z.literal("code"), nesting, lines: linesSchema, isOutput: z.optional(z.boolean()) }),
  z.strictObject({ kind: z.literal("table"), nesting, table: tableSchema }),
  z.strictObject({ kind: z.literal("rule"), nesting }),
  z.strictObject({
    kind: z.literal("picture"),
    nesting,
    mime: z.enum(["image/png", "image/jpeg"]),
    base64: z.string(),
  }),
]);

const contentSchema: z.ZodMiniType<Content> = z.strictObject({
  layout: z.enum(["code", "prose", "table", "document"]),
  blocks: z.array(blockSchema),
  cutAt: z.optional(z.string()),
} satisfies Record<keyof Content, z.ZodMiniType>);

/** Throws unless `value.json` encodes a `Content`. */
export function parseContentResult(value: unknown): { json: string } {
  const { json } = value as { json: unknown };
  assertValidResult(typeof json === "string" && isWithinContentLimits(json), "json");
  // Unlike `parse`, `validate` stops at the first issue, and does not allocate one for each invalid span.
  assertValidResult(z.validate(contentSchema, JSON.parse(json)), "content");
  return { json };
}
