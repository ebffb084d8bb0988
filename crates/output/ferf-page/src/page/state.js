// All that the user has chosen. It lives in the address, so a reload, a link and Back show the same view.

const START = {
  /** An index into the list of measures. */
  measure: 0,
  /** The key of a group of threads; see threads.js. */
  threads: "",
  /** The first and the last slice of time, or nothing. */
  range: /** @type {number[]} */ ([]),
  search: "",
  /** The functions from the root to the frame that fills the width. */
  zoom: /** @type {number[]} */ ([]),
  /** How many of that frame's widest children are left out, to make room for the others. */
  skipped: 0,
  inverted: false,
  /** The kinds of frame that are hidden, with commas between. */
  hidden: "",
  /** One more than the index of the binary whose frames are hidden. */
  library: 0,
  /** The function that has a view of its own, or 0. */
  focus: 0,
  showsFocus: false,
  sort: "self",
  baseline: false,
  shares: false,
};

/** @typedef {typeof START} State */

/**
 * @param {State} opening
 * @returns {State}
 */
function fromAddress(opening) {
  const given = new URLSearchParams(location.hash.slice(1));
  const entries = Object.entries(opening).map(([key, start]) => {
    const text = given.get(key);
    const count = (/** @type {string} */ digits) => Math.max(0, Number.parseInt(digits, 10) || 0);
    if (text === null) return [key, start];
    if (Array.isArray(start)) return [key, text.split(",").map(count)];
    return [key, typeof start === "string" ? text : typeof start === "number" ? count(text) : true];
  });
  return Object.fromEntries(entries);
}

export class Store {
  /**
   * @param {Partial<State>} opening What this profile opens with.
   * @param {(state: State) => void} show Called after each change.
   */
  constructor(opening, show) {
    this.opening = { ...START, ...opening };
    this.show = show;
    this.state = fromAddress(this.opening);
    window.onpopstate = () => show((this.state = fromAddress(this.opening)));
  }

  /**
   * @param {Partial<State>} changes
   * @param {boolean} [continues] Whether it is part of the last step, which Back then undoes with it.
   */
  change(changes, continues = false) {
    this.state = { ...this.state, ...changes };
    const start = new Map(Object.entries(this.opening));
    const chosen = Object.entries(this.state).filter(([key, value]) => `${value}` !== `${start.get(key)}`);
    const hash = `#${new URLSearchParams(chosen.map(([key, value]) => [key, `${value}`]))}`;
    if (hash !== (location.hash || "#")) history[continues ? "replaceState" : "pushState"](null, "", hash);
    this.show(this.state);
  }

  reset() {
    this.change(this.opening);
  }
}
