// Simulates FAT aliases: a name in the `aliases` query parameter can be opened, but `readdir` omits it.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { noopFormat } from "../sync/hooks/intercept.js";

const aliases = new URL(import.meta.url).searchParams.getAll("aliases");
const { readdir } = fs.promises;
fs.promises.readdir = async (...args) =>
  (await readdir(...args)).filter((entry) => !aliases.includes(entry.name ?? entry));
syncBuiltinESMExports();

export default noopFormat;
