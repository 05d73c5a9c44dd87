// Sets every directory's mtime and ctime to the `time` parameter, to simulate a file system with coarse timestamps.
import fs from "node:fs";
import { noopFormat, parseHookParameters } from "../sync/hooks/intercept.js";

const timestampMs = Number(parseHookParameters(import.meta.url).time);
const { isDirectory } = Object.getPrototypeOf(fs.Stats.prototype);
fs.Stats.prototype.isDirectory = function () {
  if (!isDirectory.call(this)) return false;
  Object.assign(this, { mtimeMs: timestampMs, ctimeMs: timestampMs, size: 0 });
  return true;
};

export default noopFormat;
