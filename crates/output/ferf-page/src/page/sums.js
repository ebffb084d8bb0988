// Adds up the cells that the selection leaves, by node and by function.
import { Kind } from "./profile.js";

/**
 * @typedef {import("./profile.js").Profile} Profile
 * @typedef {import("./fold.js").Tree} Tree
 * @typedef {{ name: string, series: number, hasWaits: boolean, isTime: boolean }} Measure
 *
 * The weights of one recording.
 * @typedef {object} Weights
 * @property {Float64Array} own By node.
 * @property {Float64Array} totals By node.
 * @property {Float64Array} ownOf By function.
 * @property {Float64Array} totalOf By function. A recursive stack counts once.
 * @typedef {{ shown: Weights, other: Weights, samples: number }} Sums `other` is the rest of a comparison.
 */

/**
 * Each event. Elapsed time is offered without its waits too.
 * @param {Profile} profile
 * @returns {Measure[]}
 */
export function measuresOf(profile) {
  return profile.series.flatMap(({ name, isTime, isWallTime }, series) => {
    const whole = { name, series, hasWaits: true, isTime };
    return isWallTime ? [whole, { ...whole, name: "CPU time", hasWaits: false }] : [whole];
  });
}

/**
 * @param {Profile} profile
 * @param {Measure} measure
 * @param {number} cell
 */
export function isMeasured(profile, measure, cell) {
  const { cells, kinds, functions } = profile;
  return cells.series[cell] === measure.series && (measure.hasWaits || kinds[functions[cells.node[cell]]] !== Kind.wait);
}

/**
 * @param {Tree} tree
 * @param {Float64Array} own
 * @param {number} functionCount
 * @returns {Weights}
 */
function complete(tree, own, functionCount) {
  const [totals, ownOf, totalOf] = [own.slice(), new Float64Array(functionCount), new Float64Array(functionCount)];
  for (let node = tree.count - 1; node > 0; node--) {
    if (totals[node] === 0) continue;
    totals[tree.parents[node]] += totals[node];
    ownOf[tree.functions[node]] += own[node];
    if (tree.isOutermost[node]) totalOf[tree.functions[node]] += totals[node];
  }
  return { own, totals, ownOf, totalOf };
}

/**
 * @param {Profile} profile
 * @param {Tree} tree
 * @param {{ measure: Measure, members: number[], range: number[], showsBaseline: boolean }} choice
 * @returns {Sums}
 */
export function addUp(profile, tree, { measure, members, range, showsBaseline }) {
  const { cells } = profile;
  const isMember = new Uint8Array(profile.threads.length);
  for (const thread of members) isMember[thread] = 1;
  const [own, otherOwn] = [new Float64Array(tree.count), new Float64Array(tree.count)];
  const [first = 0, last = Infinity] = range;
  let samples = 0;
  for (let cell = 0; cell < profile.cellCount; cell++) {
    const slice = cells.slice[cell];
    if (!isMember[cells.thread[cell]] || slice < first || slice > last || !isMeasured(profile, measure, cell)) continue;
    const isShown = (cells.isBaseline[cell] === 1) === showsBaseline;
    (isShown ? own : otherOwn)[tree.nodeOf[cells.node[cell]]] += cells.weight[cell];
    if (isShown) samples += cells.count[cell];
  }
  return { shown: complete(tree, own, profile.names.length), other: complete(tree, otherOwn, profile.names.length), samples };
}

/**
 * The weight of the stacks with a match. Each counts once, however many of its frames match.
 * @param {Tree} tree
 * @param {Sums} sums
 * @param {Uint8Array} matches By function.
 */
export function matchedWeight(tree, sums, matches) {
  const isMatched = new Uint8Array(tree.count);
  let weight = 0;
  for (let node = 1; node < tree.count; node++) {
    isMatched[node] = isMatched[tree.parents[node]] | matches[tree.functions[node]];
    if (isMatched[node]) weight += sums.shown.own[node];
  }
  return weight;
}
