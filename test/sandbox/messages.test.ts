import fc from "fast-check";
import { expect, test } from "vitest";
import { createMessageReader, encodeMessage } from "../../src/jobs/messages.ts";

test("createMessageReader returns each encoded message, however the stream is split", () => {
  const bytes = fc.uint8Array().map((array) => Buffer.from(array));
  const message = fc.record(
    { text: fc.string({ unit: "grapheme" }), data: bytes, list: fc.array(bytes) },
    { noNullPrototype: true },
  );
  fc.assert(
    fc.property(fc.array(message), fc.integer({ min: 1, max: 64 }), (messages, chunkBytes) => {
      const stream = Buffer.concat(messages.flatMap(encodeMessage));
      const received: unknown[] = [];
      const readChunk = createMessageReader((value) => received.push(value));
      for (let offset = 0; offset < stream.length; offset += chunkBytes)
        readChunk(stream.subarray(offset, offset + chunkBytes));
      expect(received).toEqual(messages);
    }),
  );
});
