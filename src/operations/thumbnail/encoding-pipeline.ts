import { getArea } from "../../common/geometry.ts";
import type { PictureSpec } from "../../common/image-spec.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import { estimateEncodingMemory } from "../../image/encoders.ts";
import { type JobReporter, MAX_CONCURRENT_ENCODING_BYTES } from "./fit-and-encode.ts";

/** The fraction of `limits.residentBytes` that pipelined encodings may use. */
const MAX_LIMIT_FRACTION = 1 / 8;
const NOOP_REPORTER: JobReporter = { async reserveMemory() {}, reportProgress() {} };

/** Encodes the images of one layout while the next is laid out, if they are small enough to be in memory together. */
export class EncodingPipeline {
  /** The decoder's context. Its `reserveMemory` adds the memory of the encodings in progress. */
  readonly context: DecodeContext;
  readonly #encodingBytes: number;
  readonly #encodings: Promise<void>[] = [];

  /** `baseBytes` is the memory that the job uses apart from decoding and encoding. */
  constructor(
    private readonly baseContext: DecodeContext,
    private readonly specs: PictureSpec[],
    private readonly baseBytes: number,
  ) {
    this.#encodingBytes = specs.reduce(
      (sum, { box, type }) => sum + 4 * getArea(box) + estimateEncodingMemory(box, type, true),
      0,
    );
    this.context = {
      ...baseContext,
      reserveMemory: (bytes, image) =>
        baseContext.reserveMemory(bytes + (this.#encodings.length > 0 ? this.#encodingBytes : 0), image),
    };
  }

  /** Resolves when the next layout may begin. */
  async start(encode: (reporter: JobReporter) => Promise<void>): Promise<void> {
    const { baseContext, specs } = this;
    const { residentBytes } = baseContext.settings.limits;
    const maxBytes = Math.min(MAX_CONCURRENT_ENCODING_BYTES, MAX_LIMIT_FRACTION * residentBytes);
    if (specs.length === 1 || this.#encodingBytes > maxBytes) return encode(baseContext);
    if (this.#encodings.length === 0) await baseContext.reserveMemory(this.baseBytes + this.#encodingBytes);
    const encodingPromise = encode(NOOP_REPORTER);
    // `finish` reports the failure.
    encodingPromise.catch(() => {});
    baseContext.reportProgress(this.#encodings.length / specs.length);
    this.#encodings.push(encodingPromise);
  }

  async finish(): Promise<void> {
    await Promise.all(this.#encodings);
  }
}
