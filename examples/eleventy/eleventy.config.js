// A photo blog. Each folder in originals/ is an album. Run `npm install`, then `npm start`.
import { HtmlBasePlugin } from "@11ty/eleventy";
import proofsheet from "proofsheet/eleventy";

export default function (eleventyConfig) {
  eleventyConfig.addPlugin(proofsheet, {
    widths: [400, 800, 1600],
    types: ["avif", "webp"],
    full: false,
    keep: ["copyright", "date", "caption"],
    sort: "taken",
    sizes: "(min-width: 832px) 800px, 100vw",
  });
  eleventyConfig.addPlugin(HtmlBasePlugin);
  eleventyConfig.addPassthroughCopy("style.css");

  // Skips a post unless every original in its `requires` is published, so that the samples can be deleted.
  eleventyConfig.addPreprocessor("requires", "md", ({ requires = [], proofsheet: { albums } }) => {
    const paths = albums.flatMap(({ items }) => items.map(({ path }) => path));
    return requires.every((path) => paths.includes(path)) ? undefined : false;
  });
}
