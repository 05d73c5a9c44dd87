import type { Node } from "./rewrite.ts";

/** The parts of Eleventy 3's configuration that the plug-in uses. Eleventy ships no types. */
export interface EleventyConfig {
  pathPrefix?: string;
  directories: { input: string; output: string };
  htmlTransformer: {
    addPosthtmlPlugin(
      extensions: string,
      plugin: (context: { page: { inputPath: string }; baseHref?: string }) => (tree: Node[]) => void,
      options: { name: string; priority: number },
    ): void;
  };
  versionCheck(range: string): void;
  on<Event>(name: string, listener: (event: Event) => unknown): void;
  addGlobalData(name: string, value: () => unknown): void;
  addTransform(name: string, transform: (content: unknown, outputPath: string | false) => unknown): void;
}
