import { ThumbnailError } from "../../client/index.ts";
import { type ChangeEventData, createRandomId, type Entry, fetchListingPage } from "./api.ts";
import { applyChanges } from "./sorting.ts";

export interface Listing {
  name?: string;
  /** The served directory's name. */
  rootName?: string;
  /**
   * Identifies one uninterrupted event stream, during which cards may reuse images. Absent while it is disconnected.
   */
  session?: string;
  /** Directories first, then by name. */
  entries: Entry[];
  complete: boolean;
  error?: ThumbnailError;
  /** `no-events`: the server responds to requests, but its event stream does not work. */
  connection: "live" | "no-events" | "disconnected";
}

const FIRST_PAGE_SIZE = "500";
const PAGE_SIZE = "5000";

/** One directory's listing, updated by full reads and by change events. */
export class DirectoryModel {
  readonly path: string;
  readonly id = createRandomId();
  listing: Listing;
  onUpdate?: () => void;
  #activeRead?: { signal: AbortSignal; shouldRepeat: boolean; changes: Map<string, Entry | undefined> };

  constructor(path: string, rootName?: string) {
    this.path = path;
    this.listing = { rootName, session: this.id, entries: [], complete: false, connection: "live" };
  }

  /**
   * A read in progress is finished and then repeated, since restarting it might never complete in a frequently changing
   * directory.
   */
  async read(signal: AbortSignal): Promise<void> {
    if (this.#activeRead?.signal === signal) {
      this.#activeRead.shouldRepeat = true;
      return;
    }
    const activeRead = { signal, shouldRepeat: true, changes: new Map() };
    this.#activeRead = activeRead;
    if (this.path !== ".") void this.readRootName(signal);
    while (activeRead.shouldRepeat && !signal.aborted) {
      activeRead.shouldRepeat = false;
      activeRead.changes.clear();
      await this.#readPages(activeRead.changes, signal);
    }
    if (this.#activeRead === activeRead) this.#activeRead = undefined;
  }

  applyChange({ changed, removed }: ChangeEventData): void {
    const changes = new Map<string, Entry | undefined>(removed.map((name) => [name, undefined]));
    for (const entry of changed) changes.set(entry.name, entry);
    for (const [name, entry] of changes) this.#activeRead?.changes.set(name, entry);
    this.update({ entries: applyChanges(this.listing.entries, changes) });
  }

  /** Retains the entries if the server is unreachable. Any other error replaces them. */
  setError(error: ThumbnailError): void {
    const isUnreachable = error.code === "unreachable";
    if (isUnreachable && this.listing.name !== undefined && !this.listing.error)
      this.update({ connection: "disconnected" });
    else this.update({ entries: [], complete: false, error, connection: "live" });
  }

  update(fields: Partial<Listing>): void {
    this.listing = { ...this.listing, ...fields };
    this.onUpdate?.();
  }

  async readRootName(signal: AbortSignal): Promise<void> {
    const page = await fetchListingPage({ path: ".", limit: "1" }, signal);
    if (signal.aborted) return;
    if (!(page instanceof ThumbnailError)) this.update({ rootName: page.name });
    else if (page.code !== "unreachable") this.update({ rootName: undefined });
  }

  /** `changes` collects the events that arrive during the read, which are newer than its pages. */
  async #readPages(changes: Map<string, Entry | undefined>, signal: AbortSignal): Promise<void> {
    const { path } = this;
    let entries: Entry[] = [];
    let page = await fetchListingPage({ path, limit: FIRST_PAGE_SIZE }, signal);
    while (!signal.aborted) {
      if (page instanceof ThumbnailError) return this.setError(page);
      const { name, next } = page;
      if (path === ".") this.update({ rootName: name });
      entries = entries.concat(page.entries);
      // A displayed listing is not truncated to its first pages, which would lose the scroll position.
      if (!next || (!this.listing.complete && entries.length > this.listing.entries.length)) {
        this.update({ name, entries: applyChanges(entries, changes), complete: !next, error: undefined });
      }
      if (!next) return;
      page = await fetchListingPage({ path, limit: PAGE_SIZE, cursor: next }, signal);
    }
  }
}
