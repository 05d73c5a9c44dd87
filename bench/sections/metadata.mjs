// Benchmarks `inspect()` per file against exifr in-process, and against ExifTool and ffprobe as subprocesses.
import { join } from "node:path";
import exifr from "exifr";
import { measureInterleaved, measureMs, resolveRepoPath, runCommand } from "../measure.mjs";

const PHOTO_KINDS = ["JPEG", "HEIC", "PNG"];
const isMp4OrMov = (path) => /\.(mp4|mov)$/i.test(path);
/** Reads of each file per round, which simulates a directory with that many copies. */
const COPY_COUNT = 5;

export default async function ({ getInputs, printTable }) {
  const { inspect } = await import(resolveRepoPath("dist/index.js"));
  const { root, byKind } = await getInputs();
  const rows = [];
  const kinds = [
    ...PHOTO_KINDS.map((kind) => [kind, byKind[kind]]),
    ["MP4 and MOV", byKind.Video?.filter(isMp4OrMov)],
    ["Other video", byKind.Video?.filter((path) => !isMp4OrMov(path))],
    ["Audio", byKind.Audio],
  ];
  for (const [kind, names] of kinds.filter(([, names]) => names?.length)) {
    const files = names.map((path) => join(root, path));
    const repeatedFiles = Array(COPY_COUNT).fill(files).flat();
    const measurePerFile = async (paths, task) => (await measureMs(() => task(paths))) / paths.length;
    const toSequential = (read) => async (paths) => {
      for (const path of paths) await read(path);
    };
    const candidates = {
      "inspect(), sequential": () => measurePerFile(repeatedFiles, toSequential(inspect)),
      "inspect(), concurrent": () =>
        measurePerFile(repeatedFiles, (paths) => Promise.all(paths.map((path) => inspect(path)))),
      "ExifTool, one process": () =>
        measurePerFile(repeatedFiles, (paths) => runCommand("exiftool", ["-json", "-fast", ...paths])),
    };
    if (!PHOTO_KINDS.includes(kind)) {
      const runFfprobe = (path) =>
        runCommand("ffprobe", ["-v", "error", "-show_format", "-show_streams", path]);
      candidates.ffprobe = () => measurePerFile(files, toSequential(runFfprobe));
    } else {
      // exifr rejects some newer HEIC files, which only lowers its measured time.
      const parseWithExifr = (path) => exifr.parse(path, { xmp: true, iptc: true }).catch(() => {});
      candidates.exifr = () => measurePerFile(repeatedFiles, toSequential(parseWithExifr));
    }
    rows.push({ Kind: kind, ...(await measureInterleaved(3, candidates)) });
  }
  printTable("Metadata, in ms per file", rows);
}
