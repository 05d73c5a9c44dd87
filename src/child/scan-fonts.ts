// Entry point of the process that updates the cache of sharp's own fontconfig. See jobs/font-cache.ts.
import { requireFonts } from "../typesetting/pango.ts";

await requireFonts();
