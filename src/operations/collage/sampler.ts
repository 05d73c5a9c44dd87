import { LRUCache } from "lru-cache";
import { CARD_DPRS } from "../../common/card-sizes.ts";
import { isCausedByFile, ProofsheetError } from "../../common/errors.ts";
import { canCover, fitInside, type Size } from "../../common/geometry.ts";
import { MAX_OUTPUT_SIZE, type PictureSpec, resolveImageSpec } from "../../common/image-spec.ts";
import { getNameFromSortKey, getSortKey } from "../../common/natural-sort.ts";
import type { Entry } from "../../common/source.ts";
import { isNamedAsMedia } from "../../formats/table.ts";
import { isEntryAllowed, type PathAuthorizer } from "../../storage/access.ts";
import { getListingExpiry } from "../../storage/change-token.ts";
import { type FileTree, ignoreLookupError } from "../../storage/file-tree.ts";
import { joinChildPath } from "../../storage/paths.ts";
import type { PolicySnapshot } from "../../storage/policy/policy.ts";
import type { Output } from "../operation.ts";
import type { RenderResult } from "../thumbnail/job.ts";
import type { RenderStep } from "../thumbnail/step.ts";

/** The maximum number of files in a collage. */
const MAX_TILES = 4;

const MAX_NAMES_READ = 1000;
/** A user may be allowed only a few of a directory's files, so more names are scanned. */
const MAX_NAMES_READ_WITH_AUTHORIZER = 10_000;
const MAX_CANDIDATE_FILES = 32;
const MAX_CANDIDATE_SUBDIRECTORIES = 8;
const MAX_FILES_PER_SUBDIRECTORY = 4;
/** The maximum number of directories read in each subdirectory's tree, itself included. */
const MAX_DIRECTORIES_PER_BRANCH = 16;

/** If `createTileStep` or `renderTile` fails for a file, the next sampled file replaces it. */
interface CollageRenderer {
  isPathAllowed?: PathAuthorizer;
  createTileStep(entry: Entry): Promise<RenderStep>;
  /** Returns the cached collage of the tiles of `steps`, if there is one. */
  findCached(steps: RenderStep[]): Promise<RenderOutput | undefined>;
  renderTile(step: RenderStep): Promise<RenderOutput>;
  compose(steps: RenderStep[], tiles: RenderOutput[]): Promise<RenderOutput>;
}

type RenderOutput = Output<RenderResult>;

interface DirectoryNames {
  files: string[];
  directories: string[];
}

/** Determines which files may be included. */
interface AccessContext {
  policy: PolicySnapshot;
  isPathAllowed?: PathAuthorizer;
}

/** Selects the files for a directory's collage, at a cost that is independent of its size. */
export class CollageSampler {
  readonly #nameCache = new LRUCache<string, DirectoryNames & { validUntil: number }>({
    maxSize: 100_000,
    sizeCalculation: ({ files, directories }) => files.length + directories.length + 10,
  });

  constructor(private readonly storage: FileTree) {}

  async createCollage(directory: Entry, policy: PolicySnapshot, renderer: CollageRenderer) {
    const failures = new Map<string, ProofsheetError>();
    const renderedTiles = new Map<string, RenderOutput | undefined>();
    const createFailureRecorder = (entry: Entry) => (error: unknown) => {
      // A full queue, an exhausted resource or a shutdown is not caused by the file, and fails the collage.
      if (!(error instanceof ProofsheetError)) throw error;
      if (error.resource || (error.code === "busy" && !error.retryable)) throw error;
      return void failures.set(entry.path, error);
    };
    const isPathAllowed = renderer.isPathAllowed && memoizeAuthorizer(renderer.isPathAllowed);
    // Each iteration excludes at least one more file, so the loop terminates.
    for (;;) {
      const steps: RenderStep[] = [];
      for await (const entry of this.#sampleFiles(directory, { policy, isPathAllowed })) {
        if (failures.has(entry.path)) continue;
        const step = await renderer.createTileStep(entry).catch(createFailureRecorder(entry));
        if (step && steps.push(step) === MAX_TILES) break;
      }
      if (steps.length === 0) throw selectCollageError([...failures.values()]);
      const cached = await renderer.findCached(steps);
      if (cached) return cached;
      const tilePromises = steps.map(async (step) => {
        const { entry } = step.file;
        const tile =
          renderedTiles.get(entry.path) ??
          (await renderer.renderTile(step).catch(createFailureRecorder(entry)));
        renderedTiles.set(entry.path, tile);
        return tile;
      });
      // Every tile waits for its own deadline, even if another has already failed or is still pending.
      await Promise.allSettled(tilePromises);
      const tiles = await Promise.all(tilePromises);
      if (tiles.every((tile) => tile !== undefined)) return renderer.compose(steps, tiles);
    }
  }

  /**
   * Yields the directory's own files, and then its subdirectories' samples round-robin. Below the top directory,
   * `visited` has the directories that this branch has read.
   */
  async *#sampleFiles(
    directory: Entry,
    access: AccessContext,
    visited?: Set<string>,
  ): AsyncGenerator<Entry, undefined> {
    const { policy, isPathAllowed } = access;
    const maxNameCount = isPathAllowed ? MAX_NAMES_READ_WITH_AUTHORIZER : MAX_NAMES_READ;
    const names = visited
      ? await this.#getNames(directory, policy, MAX_NAMES_READ).catch(ignoreLookupError)
      : await this.#getNames(directory, policy, maxNameCount);
    if (!names) return;
    const maxFileCount = visited ? MAX_FILES_PER_SUBDIRECTORY : MAX_CANDIDATE_FILES;
    const subdirectorySamples: AsyncGenerator<Entry>[] = [];
    for (const entries of [
      this.#findAllowedEntries(directory, names.files, maxFileCount, access),
      this.#findAllowedEntries(directory, names.directories, MAX_CANDIDATE_SUBDIRECTORIES, access),
    ]) {
      for await (const entry of entries) {
        const branch = visited ?? new Set([directory.realPath]);
        if (entry.type === "file") yield entry;
        else if (branch.size <= MAX_DIRECTORIES_PER_BRANCH && !branch.has(entry.realPath)) {
          subdirectorySamples.push(this.#sampleFiles(entry, access, branch.add(entry.realPath)));
          yield* takeNextFromEach(subdirectorySamples.slice(-1));
        }
      }
    }
    for (let round = 1; round < MAX_FILES_PER_SUBDIRECTORY; round++)
      yield* takeNextFromEach(subdirectorySamples);
  }

  /** Yields the first `maxCount` of `names` that this user may access. */
  async *#findAllowedEntries(parent: Entry, names: string[], maxCount: number, access: AccessContext) {
    const { policy, isPathAllowed } = access;
    let matchCount = 0;
    for (const name of names) {
      const path = joinChildPath(parent.path, name);
      // Authorizing first avoids a disk lookup for each denied name.
      if (isPathAllowed && !(await isPathAllowed(path))) continue;
      const entry = await this.storage.find(path, policy);
      if (!entry || (isPathAllowed && !(await isEntryAllowed(entry, isPathAllowed)))) continue;
      yield entry;
      if (++matchCount === maxCount) return;
    }
  }

  async #getNames(entry: Entry, policy: PolicySnapshot, maxCount: number): Promise<DirectoryNames> {
    await policy.load(entry.path);
    const key = `${entry.path}\0${entry.changeToken}\0${policy.getVersion(entry.path)}\0${maxCount}`;
    const cached = this.#nameCache.get(key);
    if (cached && performance.now() < cached.validUntil) return cached;
    const validUntil = getListingExpiry(entry, this.storage);
    const names = await this.#readNames(entry.path, policy, maxCount);
    this.#nameCache.set(key, { ...names, validUntil });
    return names;
  }

  async #readNames(path: string, policy: PolicySnapshot, maxCount: number): Promise<DirectoryNames> {
    const files: string[] = [];
    const directories: string[] = [];
    const directory = await this.storage.openDirectory(path, policy);
    for (const { name, type } of await directory.listChildren(maxCount).finally(directory.close)) {
      if (name.startsWith(".") || policy.isDenied(joinChildPath(path, name))) continue;
      if (type === "folder") directories.push(getSortKey(name));
      // Photos come first, since they represent a directory better than their sidecar files.
      else files.push((isNamedAsMedia(name) ? "0" : "1") + getSortKey(name));
    }
    return {
      files: files.sort().map(getNameFromSortKey),
      directories: directories.sort().map(getNameFromSortKey),
    };
  }
}

/** Returns the largest 3:2 size inside `box`, or `box` itself if `fit` is "cover". */
export function getCollageSize({ fit, box }: PictureSpec): Size {
  const size = fit === "cover" ? box : fitInside({ width: 3, height: 2 }, box, { enlarge: true });
  return fitInside(size, MAX_OUTPUT_SIZE);
}

/** Returns the spec for each tile of a collage. Where possible it is a card's spec, whose image may be cached. */
export function getTileSpec(spec: PictureSpec): PictureSpec {
  const { theme, density } = spec;
  const size = getCollageSize(spec);
  const cards = spec.fit === "cover" ? [] : CARD_DPRS.map((dpr) => resolveImageSpec({ theme, dpr }));
  const cardSpec = cards.find(({ box }) => canCover(box, size));
  return cardSpec ?? { ...resolveImageSpec({ theme, ...size, fit: "cover" }), density };
}

/**
 * Returns the error for a directory none of whose sampled files rendered. A missing converter is reported, since it can
 * be installed.
 */
function selectCollageError(failures: ProofsheetError[]): ProofsheetError {
  const isServerError = (error: ProofsheetError) =>
    !isCausedByFile(error) && !["denied", "not-found"].includes(error.code);
  return (
    failures.find(isServerError) ??
    new ProofsheetError("unsupported", "The directory has no file that can be rendered.")
  );
}

/** Memoizes `isPathAllowed`, which may query a database: each iteration of `createCollage` checks the same paths. */
function memoizeAuthorizer(isPathAllowed: PathAuthorizer): PathAuthorizer {
  const results = new Map<string, ReturnType<PathAuthorizer>>();
  return (path) => {
    const result = results.get(path) ?? isPathAllowed(path);
    results.set(path, result);
    return result;
  };
}

async function* takeNextFromEach(iterators: AsyncGenerator<Entry>[]): AsyncGenerator<Entry> {
  for (const entries of iterators) {
    const next = await entries.next();
    if (!next.done) yield next.value;
  }
}
