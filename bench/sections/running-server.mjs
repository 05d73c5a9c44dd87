// Benchmarks a server that is already running. Its files must not be modified, so each has at most one cache miss.
import { groupByKind, listFilesRecursively } from "../inputs.mjs";
import { computeGeomean, createClient } from "../measure.mjs";

export default async function ({ url, source, printTable }) {
  const server = createClient(url);
  const rows = [];
  for (const [Kind, paths] of Object.entries(groupByKind(listFilesRecursively(source)).byKind)) {
    const responses = [];
    for (const path of [...paths, ...paths]) {
      await server.thumbnail(path).then(
        (response) => responses.push(response),
        (error) => {
          if (!/"code":"(encrypted|unsupported)"/.test(error.message)) throw error;
        },
      );
    }
    const getMeanMs = (cache) => {
      const times = responses.filter((response) => response.cache === cache).map(({ ms }) => ms);
      return times.length > 0 ? computeGeomean(times) : undefined;
    };
    rows.push({
      Kind,
      Files: paths.length,
      "Uncached, ms": getMeanMs("generated"),
      "Disk hit, ms": getMeanMs("disk"),
      "Memory hit, ms": getMeanMs("memory"),
    });
  }
  printTable("Thumbnails from the running server", rows);
  printTable("Listing from the running server", [
    { "First page, ms": (await server.requestRoute("list", { path: "." })).ms },
  ]);
}
