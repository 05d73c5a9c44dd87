// Renders a message as a mail client does. The body is in its own iframe, so it cannot cover or restyle the header.
import { escapeUTF8 } from "entities/escape";
import type { Decoder } from "../../image/decoder.ts";
import type { Part } from "../../parsers/mime.ts";
import { decodeSite } from "../web/html.ts";
import { findLinkedParts, serveParts } from "../web/parts.ts";
import { truncateHtml } from "../web/truncate-html.ts";
import { readEmail, readMailbox } from "./internet.ts";
import { createTextPart, type Message, type ReadMessage } from "./message.ts";
import { readOutlook } from "./outlook.ts";

/** Newsletters are designed for about 600 pixels. */
const WINDOW_WIDTH = 720;
const MAX_LINE_LENGTH = 400;
const MAX_PLAIN_TEXT_LENGTH = 50_000;
const MAX_BODY_PART_COUNT = 50;

const HEADER_STYLE = `
  body { margin: 0; height: 100vh; display: flex; flex-direction: column; font: 17px/24px sans-serif; color: #1f2328; background: #fff }
  header { padding: 12px 16px; background: #f1f3f5; border-bottom: 2px solid #d0d7de }
  header > * { margin: 0; overflow: hidden; white-space: nowrap; text-overflow: ellipsis }
  h1 { font-size: 26px; line-height: 36px }
  .from { display: flex; gap: 16px; justify-content: space-between }
  .from > bdi { overflow: hidden; text-overflow: ellipsis; font-weight: bold }
  span { color: #59636e }
  iframe { flex: 1; min-height: 0; width: 100%; border: 0 }`;
/** In a cascade layer, so that the message's own styles take precedence. */
const BODY_STYLE = `<style>@layer {
  body { margin: 16px; font-family: sans-serif; overflow-wrap: break-word }
  img { max-width: 100%; object-fit: contain }
}</style>`;

export const email = createMailDecoder(readEmail);
export const mailbox = createMailDecoder(readMailbox);
export const outlook = createMailDecoder(readOutlook);

function createMailDecoder(readMessage: ReadMessage): Decoder {
  return {
    async decodeImage(source, spec, context) {
      const message = await readMessage(source, context);
      const { files } = message;
      const bodyParts = (await message.readBody()).slice(0, MAX_BODY_PART_COUNT);
      const html = await renderBodyPage(bodyParts, files);
      const location = bodyParts.find(({ type }) => type === "text/html")?.location ?? "";
      const body = { ...createTextPart("text/html", html), location };
      const inlineParts = findLinkedParts(html, body, files);
      const names = files.filter((file) => !inlineParts.has(file)).map(({ name }) => name);
      const header = Buffer.from(renderHeaderPage(message, names, `/${files.length}`));
      function openSite() {
        const serve = serveParts([...files, body]);
        const pages = [{ type: "text/html; charset=utf-8", body: header }];
        // The first request is for the header page. It is served only once, so the body cannot request it.
        return { path: "/", serve: async (path: string, use: string) => pages.pop() ?? serve(path, use) };
      }
      return decodeSite(spec, context, openSite, WINDOW_WIDTH);
    },
  };
}

function renderHeaderPage(message: Message, attachmentNames: string[], bodyPath: string): string {
  const { subject, from, to, cc, date = "" } = message;
  const escapeLine = (value: string) => escapeUTF8(value.slice(0, MAX_LINE_LENGTH));
  const renderField = (label: string, value: string) =>
    value && `<p><span>${label}</span> <bdi>${escapeLine(value)}</bdi></p>`;
  const time = date.replace(/T(\d\d:\d\d):\d\d/, " $1 ").replace("Z", "UTC");
  return `<!doctype html><style>${HEADER_STYLE}</style><header>
    <h1 dir="auto">${escapeLine(subject) || "<span>No subject</span>"}</h1>
    <p class="from"><bdi>${escapeLine(from)}</bdi><span>${time}</span></p>
    ${renderField("To", to)}${renderField("Cc", cc)}${renderField("Attached", attachmentNames.join(", "))}
    </header><iframe src="${bodyPath}"></iframe>`;
}

async function renderBodyPage(bodyParts: Part[], files: Part[]): Promise<string> {
  let html = "";
  for (const bodyPart of bodyParts) {
    if (bodyPart.type === "text/html") html += truncateHtml(await bodyPart.readText());
    else if (bodyPart.type === "text/plain") html += renderPlainText(await bodyPart.readText());
    // An image that the HTML already references is not appended again.
    else if (!findLinkedParts(html, bodyPart, files).has(bodyPart))
      html += `<p><img src="/${files.indexOf(bodyPart)}"></p>`;
  }
  // Anything before the doctype would change how the page is laid out.
  return html.replace(/^\s*(?:<\?xml[^>]*>\s*)?(?:<!doctype[^>]*>)?/i, (doctype) => doctype + BODY_STYLE);
}

function renderPlainText(text: string): string {
  const style = "white-space: pre-wrap; unicode-bidi: plaintext; font: 18px/1.4 sans-serif";
  return `<div style="${style}">${escapeUTF8(text.trim().slice(0, MAX_PLAIN_TEXT_LENGTH))}</div>`;
}
