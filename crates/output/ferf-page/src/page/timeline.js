// The timeline: a track for each thread and each group of threads, on which a range of time is chosen.
import { byId, element, swatch } from "./dom.js";
import { Kind } from "./profile.js";
import { isMeasured } from "./sums.js";
import { amount } from "./words.js";

/**
 * @typedef {import("./profile.js").Profile} Profile
 * @typedef {import("./threads.js").Group} Group
 */

/** The name, the colour and the height of each state, in the order of ferf-waits. Heights tell them apart too. */
const STATES = /** @type {const} */ ([
  ["running", "#ea580c", 1], ["waiting for a CPU", "#a855f7", 0.7], ["in I/O", "#0d9488", 0.45],
  ["asleep", "#3b82f6", 0.2], ["unknown: events were lost", "#78716c", 1], ["", "#0000", 0],
]);
const MOST_TRACKS = 120;

export class Timeline {
  /**
   * @param {Profile} profile
   * @param {Group[]} groups
   * @param {import("./state.js").Store} store
   */
  constructor(profile, groups, store) {
    this.profile = profile;
    this.span = profile.sliceCount * profile.sliceLength;
    // A group with the same members as the next one would only repeat it.
    const shown = groups.filter((group, index) => group.isThread || group.members.length !== groups[index + 1]?.members.length);
    this.tracks = shown.slice(0, MOST_TRACKS).map((group) => {
      const button = Object.assign(element("button", " ".repeat(2 * group.depth) + group.label), { title: group.label });
      const canvas = element("canvas");
      button.onclick = () => store.change({ threads: store.state.threads === group.key ? "" : group.key });
      byId("tracks").appendChild(element("div")).append(button, canvas);
      const spans = group.isThread ? profile.states[profile.threads[group.members[0]].tid] : undefined;
      this.watch(canvas, group, spans, (range) => store.change({ range }));
      return { group, button, canvas, spans, load: new Float64Array(0) };
    });
    const seen = new Set(this.tracks.flatMap((track) => track.spans?.map((span) => span[1]) ?? []));
    for (const [name, colour] of STATES.filter(([name], state) => name && seen.has(state))) {
      byId("states").appendChild(element("span", name)).prepend(swatch(colour));
    }
    byId("from").onchange = byId("to").onchange = () => {
      const [from, to] = ["from", "to"].map((id) => (byId(id).valueAsNumber * 1e9) / profile.sliceLength);
      const last = Number.isNaN(to) ? profile.sliceCount - 1 : Math.ceil(to - 1e-6) - 1;
      const first = Math.floor(from + 1e-6) || 0;
      store.change({ range: Number.isNaN(from) && Number.isNaN(to) ? [] : [first, Math.max(first, last)] });
    };
  }

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Group} group
   * @param {import("./profile.js").Span[] | undefined} spans
   * @param {(range: number[]) => void} choose
   */
  watch(canvas, group, spans, choose) {
    /** @type {number | null} */
    let start = null;
    const timeAt = (/** @type {number} */ x) => {
      const { left, width } = canvas.getBoundingClientRect();
      return Math.max(0, Math.min(this.span - 1, ((x - left) / width) * this.span));
    };
    const rangeTo = (/** @type {number} */ x) => {
      const ends = start === null || Math.abs(x - start) < 3 ? [] : [Math.min(start, x), Math.max(start, x)];
      return ends.map((end) => Math.floor(timeAt(end) / this.profile.sliceLength));
    };
    const describe = (/** @type {number} */ x) => {
      const index = (spans ?? []).findLastIndex((span) => span[0] <= timeAt(x));
      const [since, state, waker] = spans?.[index] ?? [0, STATES.length - 1, ""];
      const length = amount((spans?.[index + 1]?.[0] ?? since) - since, true);
      const what = STATES[state][0] && `: ${STATES[state][0]} for ${length}${waker && `, woken by ${waker}`}`;
      byId("moment").textContent = `${group.label} at ${amount(timeAt(x), true)}${what}`;
    };
    canvas.onpointerdown = (event) => {
      start = event.clientX;
      canvas.setPointerCapture(event.pointerId);
      describe(event.clientX);
    };
    canvas.onpointermove = (event) => (start === null ? describe(event.clientX) : this.paint(rangeTo(event.clientX)));
    canvas.onpointerup = (event) => {
      if (start !== null) choose(rangeTo(event.clientX));
      start = null;
    };
  }

  /**
   * Adds up each track's running time by slice.
   * @param {import("./sums.js").Measure} measure
   */
  measure(measure) {
    const { profile } = this;
    const { cells, sliceCount } = profile;
    const byThread = new Float32Array(profile.threads.length * sliceCount);
    for (let cell = 0; cell < profile.cellCount; cell++) {
      const isRunning = profile.kinds[profile.functions[cells.node[cell]]] !== Kind.wait && cells.isBaseline[cell] === 0;
      if (isRunning && isMeasured(profile, measure, cell)) byThread[cells.thread[cell] * sliceCount + cells.slice[cell]] += cells.weight[cell];
    }
    for (const track of this.tracks) {
      track.load = new Float64Array(sliceCount);
      for (const thread of track.group.members) {
        for (let slice = 0; slice < sliceCount; slice++) track.load[slice] += byThread[thread * sliceCount + slice];
      }
    }
  }

  /** @param {number[]} range */
  paint(range) {
    const { sliceCount, sliceLength } = this.profile;
    const width = Math.round(this.tracks[0].canvas.clientWidth * devicePixelRatio);
    const height = Math.round(15 * devicePixelRatio);
    const x = (/** @type {number} */ time) => Math.round((time * width) / this.span);
    for (const { canvas, spans, load } of this.tracks) {
      const pen = /** @type {CanvasRenderingContext2D} */ (Object.assign(canvas, { width, height }).getContext("2d"));
      /** @type {(from: number, to: number, colour: string, share: number) => void} */
      const bar = (from, to, colour, share) => {
        pen.fillStyle = colour;
        pen.fillRect(x(from), height * (1 - share), Math.max(1, x(to) - x(from)), height * share);
      };
      const most = spans ? 0 : Math.max(...load);
      spans?.slice(0, -1).forEach(([start, state], index) => bar(start, spans[index + 1][0], STATES[state][1], STATES[state][2]));
      for (let slice = 0; most > 0 && slice < sliceCount; slice++) {
        if (load[slice] > 0) bar(slice * sliceLength, (slice + 1) * sliceLength, STATES[0][1], load[slice] / most);
      }
      if (range.length === 2) {
        bar(0, range[0] * sliceLength, "#888a", 1);
        bar((range[1] + 1) * sliceLength, this.span, "#888a", 1);
      }
    }
  }

  /** @param {import("./state.js").State} state */
  draw({ range, threads }) {
    this.paint(range);
    for (const { group, button } of this.tracks) button.ariaPressed = `${threads !== "" && group.key === threads}`;
    const seconds = (/** @type {number} */ slice) => `${Number(((slice * this.profile.sliceLength) / 1e9).toFixed(6))}`;
    [byId("from").value, byId("to").value] = range.length === 2 ? [seconds(range[0]), seconds(range[1] + 1)] : ["", ""];
    // Marks are at round times: 1, 2 or 5 times a power of ten.
    const axis = byId("axis");
    const least = this.span / Math.max(2, axis.clientWidth / 90);
    const step = [1, 2, 5, 10].map((digit) => digit * 10 ** Math.floor(Math.log10(least))).find((one) => one >= least) ?? this.span;
    axis.replaceChildren();
    for (let time = 0; time < this.span; time += step) {
      axis.appendChild(element("span", time === 0 ? "0" : amount(time, true))).style.left = `${(100 * time) / this.span}%`;
    }
  }
}
