// Fetches the slices of the scans, those that the reader needs soonest first.

// A slab waits for every other request, so that loading leaves a core free and no single slice queues behind it.
const IN_FLIGHT = { alone: 3, slab: 1 };
const SLAB_SLICES = 4;
const YIELD_MS = 100;
const RETRY_MS = 2000;
const PATIENCE_MS = 60_000;

export class Loader {
  #asked = new Set();
  #running = 0;
  #yielding = null; // a timer

  /**
   * `wanted()` yields `{scan, slice, alone}` in order of need, and is asked afresh for each request. `url(scan,
   * first, count)` says where slices are. `arrived(scan, first, count)` and `failed(sentence)` report back.
   */
  constructor({ wanted, url, arrived, failed }) {
    Object.assign(this, { wanted, url, arrived, failed });
  }

  /** Starts as many requests as may run. Call it whenever the needs have changed. */
  resume() {
    for (const { scan, slice, alone } of this.wanted()) {
      if (this.#running >= (alone ? IN_FLIGHT.alone : IN_FLIGHT.slab) || (this.#yielding && !alone)) return;
      if (!this.#isDue(scan, slice)) continue;
      let [first, count] = [slice, 1];
      while (!alone && count < SLAB_SLICES) {
        if (this.#isDue(scan, first - 1) && (count % 2 || !this.#isDue(scan, first + count))) first--;
        else if (!this.#isDue(scan, first + count)) break;
        count++;
      }
      this.#load(scan, first, count);
    }
  }

  /** Starts no slab for a moment, which leaves the processor to the drawing of a new view. */
  yieldToView() {
    clearTimeout(this.#yielding);
    this.#yielding = setTimeout(() => {
      this.#yielding = null;
      this.resume();
    }, YIELD_MS);
  }

  #isDue(scan, slice) {
    return scan.awaits(slice) && !this.#asked.has(`${scan.name} ${slice}`);
  }

  async #load(scan, first, count) {
    const keys = Array.from({ length: count }, (_, n) => `${scan.name} ${first + n}`);
    keys.forEach((key) => this.#asked.add(key));
    this.#running++;
    const problem = await this.#fetch(scan, first, count).catch(() => "The node does not answer.");
    this.#running--;
    if (problem) {
      this.failed(problem);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    } else {
      this.arrived(scan, first, count);
    }
    keys.forEach((key) => this.#asked.delete(key));
    this.resume();
  }

  /** Stores the slices, or gives a sentence that says why not. */
  async #fetch(scan, first, count) {
    const response = await fetch(this.url(scan, first, count), { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (!response.ok) return (await response.json()).detail;
    const pixels = new Int16Array(await response.arrayBuffer());
    if (pixels.length !== count * scan.shape[1] * scan.shape[2]) return "The images came incomplete.";
    scan.store(first, pixels);
    return "";
  }
}
