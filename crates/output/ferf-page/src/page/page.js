// From the state to the views. Each step is done again only when what it depends on has changed.
import { callees, callers, inverted, nodesOf, pathToWidest } from "./branches.js";
import { drawCode } from "./code.js";
import { connect, introduce, reflect } from "./controls.js";
import { byId, showTip } from "./dom.js";
import { fold } from "./fold.js";
import { Graph } from "./graph.js";
import { Kind, isInlined, readProfile } from "./profile.js";
import { Search } from "./search.js";
import { Store } from "./state.js";
import { addUp, matchedWeight, measuresOf } from "./sums.js";
import { Table } from "./table.js";
import { groupThreads } from "./threads.js";
import { Timeline } from "./timeline.js";
import { amount, change, colourOf, colourOfChange, label, percent } from "./words.js";

/**
 * @typedef {import("./branches.js").Branch} Branch
 * @typedef {import("./state.js").State} State
 */

class Page {
  /** @param {import("./profile.js").Profile} profile */
  constructor(profile) {
    this.profile = profile;
    introduce(profile);
    this.threads = groupThreads(profile);
    this.measures = measuresOf(profile);
    this.changed = profile.changed && new Set(profile.changed);
    this.search = new Search(profile.names);
    this.store = new Store({ hidden: profile.foldsInterpreters ? "interpreter" : "" }, (state) => this.show(state));
    /** @type {Map<string, string>} What each step last depended on. */
    this.done = new Map();
    /** @type {import("./search.js").Found | undefined} */
    this.found = undefined;
    this.tree = /** @type {import("./fold.js").Tree} */ ({});
    this.sums = /** @type {import("./sums.js").Sums} */ ({});
    this.root = /** @type {Branch} */ ({});
    this.largestChange = 1;
    /** The function that the footer names. */
    this.chosen = 0;

    const { store } = this;
    this.graph = new Graph(byId("graph"), this, (zoom, skipped) => store.change({ zoom, skipped }));
    const refocus = (/** @type {number[]} */ path) => path.length > 0 && store.change({ focus: path.at(-1) });
    this.callers = new Graph(byId("callers"), this, refocus);
    this.callees = new Graph(byId("callees"), this, refocus);
    this.table = new Table(profile, { sort: (sort) => store.change({ sort }), choose: (fn) => this.goTo(fn) });
    this.timeline = new Timeline(profile, this.threads.groups, store);
    connect(profile, this.measures, this.threads.groups, store);
    byId("open").onclick = () => store.change({ focus: this.chosen, showsFocus: true });
    document.oncopy = (event) => {
      if (`${getSelection()}` !== "" || event.target instanceof HTMLInputElement) return;
      event.clipboardData?.setData("text/plain", profile.names[this.chosen]);
      event.preventDefault();
    };
    byId("copy").onclick = () => navigator.clipboard.writeText(profile.names[this.chosen]);
    byId("scroller").onscroll = () => showTip(null);
    window.onresize = byId("timeline").ontoggle = () => this.show(store.state);
    this.show(store.state);
  }

  get measure() {
    return this.measures[this.store.state.measure] ?? this.measures[0];
  }

  /**
   * @param {string} step
   * @param {unknown[]} inputs
   */
  isStale(step, ...inputs) {
    const [before, now] = [this.done.get(step), JSON.stringify(inputs)];
    this.done.set(step, now);
    return before !== now;
  }

  /** @param {State} state */
  show(state) {
    const { profile, measure } = this;
    if (state.focus >= profile.names.length) state.focus = 0;
    reflect(state);
    showTip(null);
    const folding = [state.hidden, state.library];
    const selection = [folding, state.measure, state.threads, state.range, state.baseline, state.shares];
    if (this.isStale("tree", folding)) this.tree = fold(profile, this.threads.frames, state.hidden.split(","), state.library);
    if (this.isStale("sums", selection)) this.recount(state);
    if (this.isStale("root", selection, state.inverted)) {
      this.root = state.inverted ? inverted(this.tree, this.sums) : callees(this.tree, this.sums, 0, [0]);
    }
    if (this.isStale("load", state.measure)) this.timeline.measure(measure);
    if (this.isStale("timeline", state.measure, state.range, state.threads, byId("tracks").clientWidth)) this.timeline.draw(state);
    const view = [selection, state.showsFocus && state.focus, innerWidth];
    if (this.isStale("graphs", view, state.inverted, state.zoom, state.skipped)) this.drawGraphs(state);
    byId("function-tab").textContent = label(profile.names[state.focus], 30);
    if (!this.isStale("search", state.search)) return this.showMatches();
    this.found = undefined;
    if (state.search === "") return this.showMatches();
    this.search.find(state.search, (found) => {
      this.found = this.store.state.search === state.search ? found : this.found;
      this.showMatches();
    });
  }

  /** @param {State} state */
  recount(state) {
    const { profile, measure, threads: { groups } } = this;
    const { members } = groups.find((group) => group.key === state.threads) ?? groups[0];
    this.sums = addUp(profile, this.tree, { measure, members, range: state.range, showsBaseline: state.baseline });
    const { shown, other, samples } = this.sums;
    const facts = [`${amount(shown.totals[0], measure.isTime)} of ${measure.name}`];
    if (profile.isComparison) {
      const [before, after] = state.baseline ? [shown.totals[0], other.totals[0]] : [other.totals[0], shown.totals[0]];
      facts[0] = `${amount(before, measure.isTime)} before, ${amount(after, measure.isTime)} after (${change(before, after)})`;
      const growths = shown.totalOf.map((weight, fn) => this.beforeAndAfter(weight, other.totalOf[fn]).reduce((a, b) => Math.abs(b - a)));
      this.largestChange = growths.reduce((most, growth) => Math.max(most, growth), 0.02 * shown.totals[0]);
    } else if (!profile.series.some((series) => series.isWallTime)) {
      facts.push(`${samples.toLocaleString("en")} samples`);
    }
    if (state.range.length === 2) {
      const [from, to] = [state.range[0], state.range[1] + 1].map((slice) => amount(slice * profile.sliceLength, true));
      facts.push(`from ${from} to ${to}`);
    }
    byId("summary").textContent = [...facts, ...(profile.loss ? [profile.loss] : [])].join(" · ");
  }

  /** @param {State} state */
  drawGraphs({ focus, showsFocus, zoom, skipped }) {
    const { tree, sums } = this;
    if (!showsFocus || focus === 0) {
      this.choose(this.graph.draw(this.root, zoom, skipped), 0);
      return this.graph.reveal();
    }
    const nodes = nodesOf(tree, focus);
    const pairs = nodes.flatMap((node) => [node, tree.parents[node]]);
    this.callers.draw(callers(tree, [sums.shown.totals, sums.other.totals], focus, pairs), [], 0);
    this.choose(this.callees.draw(callees(tree, sums, focus, nodes), [], 0), 0);
    drawCode(this.profile, focus);
    byId("scroller").scrollTop = 0;
  }

  showMatches() {
    const { sums, found, store: { state }, measure: { isTime } } = this;
    for (const graph of [this.graph, this.callers, this.callees]) graph.mark(found?.matches);
    const share = found && percent(matchedWeight(this.tree, sums, found.matches), sums.shown.totals[0]);
    byId("matched").textContent = found ? `Matched ${share}${found.note && ` (${found.note})`}` : "";
    if (this.isStale("table", this.done.get("sums"), state.search, found?.note, state.sort, state.focus, innerWidth)) {
      this.table.draw({ sums, state, matches: found?.matches, isTime, beforeAndAfter: (...both) => this.beforeAndAfter(...both) });
    }
  }

  /**
   * Shows a function of the table: in its own view if that is open, and otherwise at its widest frame.
   * @param {number} fn
   */
  goTo(fn) {
    const { state } = this.store;
    const baseline = state.baseline !== (this.sums.shown.totalOf[fn] === 0);
    const sums = baseline === state.baseline ? this.sums : { ...this.sums, shown: this.sums.other };
    this.store.change({ focus: fn, baseline, inverted: false, zoom: pathToWidest(this.tree, sums, fn), skipped: 0 });
  }

  /**
   * @param {number} weight
   * @param {number} other
   * @returns {[number, number]}
   */
  beforeAndAfter(weight, other) {
    const { sums, store: { state } } = this;
    const scale = state.shares ? sums.shown.totals[0] / (sums.other.totals[0] || 1) : 1;
    return state.baseline ? [weight, other * scale] : [other * scale, weight];
  }

  /** @param {number} fn */
  name(fn) {
    return this.profile.names[fn];
  }

  /** @param {Branch} branch */
  look({ fn, weight, other }) {
    const { kinds, looks, names, isComparison } = this.profile;
    const classes = kinds[fn] === Kind.cut ? "cut" : isInlined(kinds[fn]) ? "inlined" : "";
    if (!isComparison) return { classes, colour: colourOf(looks[kinds[fn]], names[fn]) };
    const [before, after] = this.beforeAndAfter(weight, other);
    const isNoise = this.changed && !this.changed.has(names[fn]);
    return { classes, colour: colourOfChange(isNoise ? 0 : (after - before) / this.largestChange) };
  }

  /**
   * @param {Branch} branch
   * @param {number} crowd
   */
  describe(branch, crowd) {
    const { names, kinds, looks, binaries, binaryOf, isComparison } = this.profile;
    const { shares, baseline } = this.store.state;
    const size = (/** @type {number} */ weight) => amount(weight, this.measure.isTime);
    const share = (/** @type {number} */ weight) => `${size(weight)}, ${percent(weight, this.sums.shown.totals[0])}`;
    const lines = [crowd ? `${crowd} more frames` : names[branch.fn], share(branch.weight)];
    if (branch.own > 0) lines.push(`By itself ${share(branch.own)}`);
    if (isComparison) {
      const [before, after] = this.beforeAndAfter(branch.weight, branch.other);
      const [first, second] = [shares && !baseline, shares && baseline].map((isScaled) => (isScaled ? " (scaled)" : ""));
      lines.push(`${size(before)}${first} before, ${size(after)}${second} after (${change(before, after)})`);
    }
    const kind = kinds[branch.fn];
    const what = kind === Kind.cut ? "The outer frames of these stacks could not be found" : looks[kind].legend;
    const where = [what, binaries[binaryOf[branch.fn] - 1]?.path].filter(Boolean).join(" · ");
    return [...lines, crowd ? "Click to open them" : branch.fn === 0 ? "Click a frame to zoom in" : where];
  }

  /**
   * @param {Branch} branch
   * @param {number} crowd
   */
  choose(branch, crowd) {
    const [name, ...figures] = this.describe(branch, crowd);
    [byId("chosen-name").textContent, byId("chosen-figures").textContent] = [name, figures.join(" · ")];
    this.chosen = branch.fn;
    byId("copy").hidden = byId("open").hidden = branch.fn === 0;
  }
}

try {
  new Page(await readProfile(byId("profile").textContent ?? ""));
  document.body.dataset.state = "ready";
} catch (error) {
  byId("summary").textContent = `The profile cannot be read. The file may have been cut short: get it again. (${error})`;
  document.body.dataset.state = "failed";
}
