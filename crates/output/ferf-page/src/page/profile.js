// Reads the profile that html.rs put in the page.

/** What a frame stands for, as in function.rs. */
export const Kind = { thread: 0, user: 1, kernel: 2, inlinedUser: 3, inlinedKernel: 4, unmapped: 5, cut: 6, wait: 7 };

/**
 * @typedef {{ legend: string, colour: [number, number, number] }} Look
 * @typedef {{ pid: number, tid: number, node: number, process: string }} Thread
 * @typedef {[start: number, state: number, waker: string]} Span A state lasts until the next span starts.
 * @typedef {[share: number, place: string, text: string]} CodeRow
 * @typedef {{ name: string, binary: string, notes: string[], lines: CodeRow[], instructions: CodeRow[] }} Code
 *
 * @typedef {object} Facts
 * @property {string} title
 * @property {string | null} headline
 * @property {[string, string][]} verdict
 * @property {string | null} loss
 * @property {boolean} isComparison
 * @property {string[] | null} changed The functions whose change is known to exceed the noise.
 * @property {number} duration
 * @property {number} sliceLength
 * @property {number} nodeCount
 * @property {number} cellCount
 * @property {Look[]} looks
 * @property {{ name: string, isTime: boolean, isWallTime: boolean }[]} series
 * @property {Thread[]} threads
 * @property {{ path: string, isInterpreter: boolean, isHosted: boolean }[]} binaries
 * @property {boolean} foldsInterpreters Whether the page opens with them hidden.
 * @property {Record<string, Span[]>} states By tid.
 * @property {Code[]} code
 *
 * A node is a frame with a parent, and so a stack. Node 0 is the root, and parents come before children.
 * A cell is what one stack cost in one series, thread and slice of time.
 * @typedef {Record<"isBaseline" | "series" | "thread" | "node" | "slice", Uint32Array>} Keys
 * @typedef {object} Columns
 * @property {string[]} names By function.
 * @property {number[]} kinds By function.
 * @property {number[]} binaryOf By function: one more than the index of its binary, or 0.
 * @property {Uint32Array} parents By node.
 * @property {Uint32Array} functions By node.
 * @property {number} sliceCount
 * @property {Keys & Record<"count" | "weight", Float64Array>} cells
 * @typedef {Facts & Columns} Profile
 */

class Reader {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
  }

  /** Weights outgrow 32 bits, so this multiplies rather than shifts. */
  number() {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  }

  text() {
    const length = this.number();
    this.at += length;
    return new TextDecoder().decode(this.bytes.subarray(this.at - length, this.at));
  }

  /**
   * @template {Uint32Array | Float64Array} Column
   * @param {Column} column
   */
  fill(column) {
    for (let index = 0; index < column.length; index++) column[index] = this.number();
    return column;
  }
}

/** @param {string} base64 */
async function inflate(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/**
 * @param {string} base64
 * @returns {Promise<Profile>}
 */
export async function readProfile(base64) {
  const reader = new Reader(await inflate(base64));
  /** @type {Facts} */
  const facts = JSON.parse(reader.text());
  const names = reader.text().split("\n");
  const column = (/** @type {number} */ length) => reader.fill(new Uint32Array(length));
  const { nodeCount, cellCount } = facts;
  return {
    ...facts,
    names,
    sliceCount: Math.floor(facts.duration / facts.sliceLength) + 1,
    kinds: Array.from(column(names.length)),
    binaryOf: Array.from(column(names.length)),
    parents: column(nodeCount).map((distance, node) => node - distance),
    functions: column(nodeCount),
    cells: {
      isBaseline: column(cellCount),
      series: column(cellCount),
      thread: column(cellCount),
      node: column(cellCount),
      slice: column(cellCount),
      count: reader.fill(new Float64Array(cellCount)),
      weight: reader.fill(new Float64Array(cellCount)),
    },
  };
}

/** @param {number} kind */
export function isInlined(kind) {
  return kind === Kind.inlinedUser || kind === Kind.inlinedKernel;
}
