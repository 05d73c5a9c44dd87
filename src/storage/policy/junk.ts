const JUNK_PATTERNS = [
  // macOS and Windows
  /\._.*|\.DS_Store|\.Apple(?:Double|DB|Desktop)|\.Spotlight-V100|\.fseventsd|\.TemporaryItems/,
  /System Volume Information|Thumbs\.db|desktop\.ini|lost\+found/,
  // Thumbnails that a NAS generates
  /@eaDir|\.@__thumb/,
  // Trash directories
  /\.Trash(?:es|-\d+)?|[@#.]recycle|\$RECYCLE\.BIN|RECYCLER|Network Trash Folder|\.(?:trashed|pending)-\d+-.*/,
  /\.dtrash|\.Recycle\.Bin|\.recycle_bin|\.deleted|\.Trash-.*/,
  // File system snapshots
  /[#.]snapshots?|@Recently-Snapshot|\.zfs|\.stversions|@GMT-[\d.-]+|~snapshot|@sharesnap/,
];
const JUNK = new RegExp(`^(?:${JUNK_PATTERNS.map(({ source }) => source).join("|")})$`, "is");

/** Whether `name` is a file or directory that a NAS or an operating system creates beside users' files. */
export function isJunk(name: string): boolean {
  return JUNK.test(name);
}
