// A stub for engines/chromium/tab.ts. It requests a page and its subresources as the browser would, and renders
// nothing.
import { ProofsheetError } from "../../../src/common/errors.ts";

export async function captureScreenshot({ path, serve }) {
  const page = await serve(path, "Document");
  const links = [...String(page?.body).matchAll(/(?:src|href)="([^"]*)"/g)].slice(0, 8);
  for (const [, link] of links) {
    const base = `https://proofsheet.invalid${path}`;
    if (!URL.canParse(link, base)) continue;
    for (const resourceType of ["Stylesheet", "Image"])
      await serve(new URL(link, base).pathname, resourceType);
  }
  throw new ProofsheetError("converter-missing", "No browser draws the page.");
}
