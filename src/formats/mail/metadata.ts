import type { Decoder } from "../../image/decoder.ts";
import { readEmail, readMailbox } from "./internet.ts";
import type { ReadMessage } from "./message.ts";
import { readOutlook } from "./outlook.ts";

export const email = createMetadataReader(readEmail);
export const mailbox = createMetadataReader(readMailbox);
export const outlook = createMetadataReader(readOutlook);

function createMetadataReader(readMessage: ReadMessage): Pick<Decoder, "readMetadata"> {
  return {
    async readMetadata(source, context) {
      const { subject, from, date } = await readMessage(source, context);
      return { title: subject, author: from, takenAt: date };
    },
  };
}
