/** The requests of one client for one class of job. They are served in order of arrival. */
export interface Flow {
  clientId: string;
  jobClass: string;
}

export function isSameFlow(a: Flow, b: Flow): boolean {
  return a.clientId === b.clientId && a.jobClass === b.jobClass;
}

/** A queue that is round-robin between clients, and between the job classes of each client. */
export class FairQueue<Item extends { flow: Flow }> {
  /** By client ID and then by job class. The insertion order of each map is its round-robin order. */
  readonly #clients = new Map<string, Map<string, Set<Item>>>();
  size = 0;

  add(item: Item): void {
    const { clientId, jobClass } = item.flow;
    const classes = this.#clients.get(clientId) ?? new Map<string, Set<Item>>();
    classes.set(jobClass, (classes.get(jobClass) ?? new Set<Item>()).add(item));
    this.#clients.set(clientId, classes);
    this.size++;
  }

  delete(item: Item): void {
    const { clientId, jobClass } = item.flow;
    const classes = this.#clients.get(clientId);
    if (!classes?.get(jobClass)?.delete(item)) return;
    this.size--;
    if (classes.get(jobClass)?.size === 0) classes.delete(jobClass);
    if (classes.size === 0) this.#clients.delete(clientId);
  }

  hasFlow({ clientId, jobClass }: Flow): boolean {
    return this.#clients.get(clientId)?.has(jobClass) ?? false;
  }

  /** Moves the client of `flow` behind all other clients, and its job class behind that client's other classes. */
  endTurn({ clientId, jobClass }: Flow): void {
    const classes = this.#clients.get(clientId);
    if (!classes) return;
    moveToEnd(this.#clients, clientId);
    moveToEnd(classes, jobClass);
  }

  /** Yields the items in priority order. A client or class that occurs less often in `running` comes first. */
  *listItems(running: { flow: Flow }[] = []): Generator<Item> {
    const flows = running.map(({ flow }) => flow);
    const clientIds = flows.map(({ clientId }) => clientId);
    for (const [clientId, classes] of sortByOccurrences(this.#clients, clientIds)) {
      const jobClasses = flows.flatMap((flow) => (flow.clientId === clientId ? flow.jobClass : []));
      for (const [, items] of sortByOccurrences(classes, jobClasses)) yield* items;
    }
  }
}

function moveToEnd<Value>(map: Map<string, Value>, key: string): void {
  const value = map.get(key);
  if (value !== undefined && map.delete(key)) map.set(key, value);
}

/** Returns the entries of `map`, stably sorted by how often their key occurs in `keys`. */
function sortByOccurrences<Value>(map: Map<string, Value>, keys: string[]): [string, Value][] {
  const countKey = (key: string) => keys.filter((other) => other === key).length;
  return [...map].sort(([a], [b]) => countKey(a) - countKey(b));
}
