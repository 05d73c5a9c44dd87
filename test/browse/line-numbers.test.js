import { expect, test } from "vitest";
import { startServer } from "../support/built.js";
import { createTempDirectory } from "../support/files.js";
import { openPage } from "./browser.js";

test("the viewer numbers lines consecutively across chunks", async () => {
  const server = await startServer(createTempDirectory({ "long.py": "pass\n".repeat(1200) }));
  const page = await openPage(`${server.url}/?view=long.py`);
  const session = await page.context().newCDPSession(page);
  for (const lineNumber of [501, 1001, 1200]) {
    await page
      .locator(".chunk > div")
      .nth(lineNumber - 1)
      .scrollIntoViewIfNeeded();
    // The snapshot has the laid-out text of pseudo-elements, which the DOM does not expose.
    const getRenderedText = async () => {
      const { documents, strings } = await session.send("DOMSnapshot.captureSnapshot", {
        computedStyles: [],
      });
      return documents[0].layout.text.map((index) => strings[index]);
    };
    await expect.poll(getRenderedText).toContain(`${lineNumber}`);
  }
});
