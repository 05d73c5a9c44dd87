/** Each language of highlight.js that is used, with its other extensions, file names and interpreters. */
const aliases: Record<string, string> = {
  ada: "adb ads",
  applescript: "osascript",
  asciidoc: "adoc",
  awk: "gawk",
  bash: "sh zsh ksh dash fish shell console command .bashrc .zshrc .profile .bash_profile",
  c: "h",
  clojure: "clj cljs cljc edn",
  cmake: "cmakelists.txt",
  coffeescript: "coffee",
  cpp: "cc cxx c++ hpp hh hxx ino cu",
  crystal: "cr",
  csharp: "cs c#",
  css: "",
  d: "",
  dart: "",
  delphi: "pas dpr",
  diff: "patch",
  django: "jinja j2 njk liquid",
  dockerfile: "containerfile docker",
  dos: "bat cmd",
  elixir: "ex exs",
  elm: "",
  erb: "",
  erlang: "erl hrl",
  fortran: "f f90 f95 for",
  fsharp: "fs fsx",
  gherkin: "feature",
  glsl: "vert frag",
  go: "golang",
  graphql: "gql",
  groovy: "gradle jenkinsfile",
  handlebars: "hbs mustache",
  haskell: "hs",
  ini: "toml cfg conf desktop service tf tfvars hcl .editorconfig .gitconfig",
  java: "",
  javascript: "js mjs cjs jsx node json5",
  json: "jsonc",
  julia: "jl",
  kotlin: "kt kts",
  latex: "tex sty cls bib",
  less: "",
  lisp: "el cl",
  lua: "",
  makefile: "mk mak make gnumakefile",
  matlab: "octave",
  nginx: "nginx.conf",
  nim: "",
  nix: "",
  objectivec: "m mm objc",
  ocaml: "ml mli",
  perl: "pl pm",
  php: "",
  powershell: "ps1 psm1 pwsh",
  properties: "",
  protobuf: "proto",
  python: "py pyi pyw pyx bzl",
  r: "rscript",
  ruby: "rb rake gemspec gemfile rakefile podfile vagrantfile",
  rust: "rs",
  scala: "sc sbt",
  scheme: "scm rkt",
  scss: "sass",
  sql: "",
  swift: "",
  tcl: "",
  typescript: "ts tsx mts cts deno bun",
  vbnet: "vb vbs bas",
  verilog: "v sv",
  vhdl: "vhd",
  vim: ".vimrc",
  wasm: "wat",
  x86asm: "asm s",
  xml: "html htm xhtml svg xsd xsl xslt plist rss atom gpx kml vue svelte astro csproj xaml opf",
  yaml: "yml cff",
};

const languages = new Map(
  Object.entries(aliases).flatMap(([language, otherAliases]) =>
    [language, ...(otherAliases.match(/\S+/g) ?? [])].map((alias) => [alias, language]),
  ),
);

/** Returns the language that a Markdown fence or a notebook names. */
export function findLanguageByName(name: string): string | undefined {
  return languages.get(name.toLowerCase());
}

/** Returns the language of a file, from its name or else its first line. */
export function detectLanguage(path: string, firstLine: string): string | undefined {
  const name = path.slice(path.lastIndexOf("/") + 1).toLowerCase();
  const parts = name.split(".");
  // A file that is merely called "go" or "console" is not code.
  const byName = /file$|\./.test(name) ? languages.get(name) : undefined;
  const byExtension = parts.length > 1 ? languages.get(parts.at(-1) as string) : undefined;
  const interpreter = /^#!\s*\S*\/(?:env\s+(?:-S\s+)?)?([a-z]+)/i.exec(firstLine)?.[1];
  const byContent = firstLine.startsWith("<?xml") ? "xml" : findLanguageByName(interpreter ?? "");
  return byName ?? byExtension ?? byContent ?? (parts[0] === "dockerfile" ? parts[0] : undefined);
}
