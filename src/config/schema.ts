// Derives the types, the defaults and the validation of settings from a nested object of `Setting` definitions.

import * as z from "zod/mini";
import { createBadRequestError } from "../common/errors.ts";
import { createParameterError, createUnknownNameError, redactValue } from "../common/parameter-error.ts";

/** One setting. `Input` is the type that users pass, and `Value` the resolved type. */
export class Setting<Value, Input = Value> {
  declare readonly input: Input;

  constructor(
    /** Lazy, so that a command without settings builds no schema. Untyped, so that users need no zod types. */
    readonly schema: () => unknown,
    readonly defaultValue: Value,
  ) {}
}

/** The type of `Shape` after the defaults are applied. */
export type Resolved<Shape> = {
  [Key in keyof Shape]: Shape[Key] extends Setting<infer Value, unknown> ? Value : Resolved<Shape[Key]>;
};
/** The type of `Shape` as users pass it. */
export type InputShape<Shape> = {
  [Key in keyof Shape]?: Shape[Key] extends Setting<unknown, infer Value> ? Value : InputShape<Shape[Key]>;
};

const SECRET_SETTINGS: PropertyKey[] = ["token", "secret", "redis"];

const schemasByShape = new WeakMap<object, z.ZodMiniType<object>>();

/** Returns `options` parsed by the definitions in `shape`. Throws `bad-request`, naming every invalid option. */
export function validateOptions(shape: object, options: unknown): object {
  const schema = schemasByShape.get(shape) ?? buildSchema(shape);
  schemasByShape.set(shape, schema);
  const parsed = schema.safeParse(options, { error: describeExpectedValue });
  if (parsed.success) return parsed.data;
  const errors = parsed.error.issues.flatMap((issue) => createIssueErrors(issue, options));
  throw createBadRequestError(errors.map(({ message }) => message).join(" "));
}

/** Returns an object like `shape`, with the default of each `Setting` that has one. */
export function collectDefaults(shape: object): object {
  const defaults = Object.entries(shape).map(([name, definition]) => [
    name,
    definition instanceof Setting ? definition.defaultValue : collectDefaults(definition),
  ]);
  return Object.fromEntries(defaults.filter(([, value]) => value !== undefined));
}

function buildSchema(shape: object): z.ZodMiniType<object> {
  const schemas = Object.entries(shape).map(([name, definition]) => [
    name,
    definition instanceof Setting ? definition.schema() : buildSchema(definition),
  ]);
  return z.partial(z.strictObject(Object.fromEntries(schemas)));
}

/** Returns the `message` of an issue whose schema specifies none: a noun phrase for the valid values. */
function describeExpectedValue(issue: z.core.$ZodRawIssue): string {
  switch (issue.code) {
    case "invalid_type":
      if (issue.expected === "int" || issue.expected === "number") return "an integer";
      if (issue.expected === "array") return "an array";
      return issue.expected === "object" || issue.expected === "record" ? "an object" : `a ${issue.expected}`;
    case "too_small":
      return issue.origin === "string" ? "a non-empty string" : `an integer of at least ${issue.minimum}`;
    case "too_big":
      return `an integer of at most ${issue.maximum}`;
    case "invalid_value":
      return `one of ${issue.values.join(", ")}`;
    default:
      return issue.code === "invalid_key" ? "a non-empty key" : "a valid value";
  }
}

function createIssueErrors(issue: z.core.$ZodIssue, options: unknown): Error[] {
  const { path, message } = issue;
  if (issue.code === "unrecognized_keys")
    return issue.keys.map((key) => createUnknownNameError("option", [...path, key].join(".")));
  // The issue's own input is the value after any transform.
  const value = path.reduce((parent, key) => Object(parent)[key], options);
  const mayBeSecret = path[0] === undefined || SECRET_SETTINGS.includes(path[0]);
  const received = mayBeSecret ? redactValue(value) : value;
  return [createParameterError(path.join(".") || "the settings", message, received)];
}
