/** A map that evicts its least recently used values once their total size exceeds `maxSize`. */
export class LruCache<Value> {
  readonly #values = new Map<string, Value>();
  #size = 0;

  constructor(
    private readonly maxSize: number,
    private readonly getSize: (value: Value) => number = () => 1,
  ) {}

  get(key: string): Value | undefined {
    const value = this.#values.get(key);
    if (value !== undefined) this.set(key, value);
    return value;
  }

  set(key: string, value: Value): void {
    this.delete(key);
    this.#values.set(key, value);
    this.#size += this.getSize(value);
    for (const oldest of this.#values.keys()) {
      if (this.#size <= this.maxSize) break;
      this.delete(oldest);
    }
  }

  deleteWhere(matches: (value: Value) => boolean): void {
    for (const [key, value] of this.#values) if (matches(value)) this.delete(key);
  }

  delete(key: string): void {
    const value = this.#values.get(key);
    if (value !== undefined) this.#size -= this.getSize(value);
    this.#values.delete(key);
  }
}
