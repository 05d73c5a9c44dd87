// Vitest global setup: no test runs against a stale dist/.
import { rebuildIfStale } from "../../scripts/build-hash.mjs";

export default function setup(project) {
  const rebuild = () => rebuildIfStale(project.config.root, project.config.provide.buildFlags);
  rebuild();
  project.onTestsRerun(rebuild);
}
