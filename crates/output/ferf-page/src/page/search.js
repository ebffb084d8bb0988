// Finds the functions that a text names.

/** A regular expression that takes longer than this many milliseconds is given up. */
const PATIENCE = 2000;

const MATCHER = `onmessage = ({ data: { names, source, flags } }) => {
  const pattern = new RegExp(source, flags);
  postMessage(Uint8Array.from(names, (name) => pattern.test(name)));
};`;

/** @typedef {{ matches: Uint8Array, note: string }} Found A flag for each function, and how the text was taken. */

export class Search {
  /** @param {string[]} names */
  constructor(names) {
    this.names = names;
    /** @type {string[] | undefined} */
    this.lowerCase = undefined;
    this.stop = () => {};
  }

  /**
   * The text is taken as it is. Only if no name has it is it taken for a regular expression, on another thread, since
   * one can run for minutes. Case counts only if the text has a capital.
   * @param {string} text
   * @param {(found: Found) => void} report It is called at once, and for an expression once more.
   */
  find(text, report) {
    this.stop();
    const ignoresCase = text === text.toLowerCase();
    const names = ignoresCase ? (this.lowerCase ??= this.names.map((name) => name.toLowerCase())) : this.names;
    const matches = Uint8Array.from(names, (name, fn) => Number(fn !== 0 && name.includes(text)));
    // A leading `.*` changes no answer, and multiplies the time by the length of a name.
    const source = text.replace(/^(\.\*\??)+(?=.)/, "");
    const mayBeExpression = !matches.includes(1) && /[.*+?^$|\\[]/.test(text) && !/^\[[^\]]*\]?$/.test(text);
    if (!mayBeExpression || !URL.createObjectURL) return report({ matches, note: "" });
    try {
      new RegExp(source);
    } catch {
      // Half-typed expressions and names such as `operator[` are only text.
      return report({ matches, note: "" });
    }
    report({ matches, note: "searching" });
    const address = URL.createObjectURL(new Blob([MATCHER], { type: "text/javascript" }));
    const worker = new Worker(address);
    const finish = (/** @type {Found} */ found) => {
      this.stop();
      report(found);
    };
    const timer = setTimeout(() => finish({ matches, note: "the regular expression takes too long" }), PATIENCE);
    this.stop = () => {
      clearTimeout(timer);
      worker.terminate();
      URL.revokeObjectURL(address);
    };
    worker.onmessage = ({ data }) => finish({ matches: data.fill(0, 0, 1), note: "as a regular expression" });
    worker.postMessage({ names: this.names, source, flags: ignoresCase ? "i" : "" });
  }
}
