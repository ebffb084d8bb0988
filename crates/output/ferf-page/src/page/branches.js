// Offers the sums as trees of callees or of callers. Branches are made only when they are drawn.

/**
 * @typedef {import("./fold.js").Tree} Tree
 * @typedef {import("./sums.js").Sums} Sums
 *
 * @typedef {object} Branch
 * @property {number} fn
 * @property {number} weight It gives the width.
 * @property {number} other Its weight in the other recording of a comparison.
 * @property {number} own The part of its weight that no child has.
 * @property {() => Branch[]} children The widest first.
 */

/**
 * @template Item
 * @param {Map<number, Item[]>} groups
 * @param {(fn: number, items: Item[]) => Branch} make
 */
function widestFirst(groups, make) {
  const branches = Array.from(groups, ([fn, items]) => make(fn, items)).filter((branch) => branch.weight > 0);
  return branches.sort((one, other) => other.weight - one.weight || one.fn - other.fn);
}

/**
 * All that these nodes of one function call, merged.
 * @param {Tree} tree
 * @param {Sums} sums
 * @param {number} fn
 * @param {number[]} nodes
 * @returns {Branch}
 */
export function callees(tree, sums, fn, nodes) {
  const sum = (/** @type {Float64Array} */ weights) => nodes.reduce((total, node) => total + weights[node], 0);
  /** @type {Branch[] | undefined} */
  let children;
  const find = () => {
    /** @type {Map<number, number[]>} */
    const groups = new Map();
    for (const node of nodes) {
      for (let child = tree.firstChild[node]; child !== 0; child = tree.nextSibling[child]) {
        if (sums.shown.totals[child] + sums.other.totals[child] === 0) continue;
        if (!groups.get(tree.functions[child])?.push(child)) groups.set(tree.functions[child], [child]);
      }
    }
    return widestFirst(groups, (callee, own) => callees(tree, sums, callee, own));
  };
  return { fn, weight: sum(sums.shown.totals), other: sum(sums.other.totals), own: sum(sums.shown.own), children: () => (children ??= find()) };
}

/**
 * The callers of some stacks, merged.
 * @param {Tree} tree
 * @param {[Float64Array, Float64Array]} weights Of each stack by its innermost node: the shown, and the other.
 * @param {number} fn
 * @param {number[]} pairs For each stack, its innermost node and then its first frame that is not yet placed.
 * @returns {Branch}
 */
export function callers(tree, weights, fn, pairs) {
  let [weight, other] = [0, 0];
  for (let index = 0; index < pairs.length; index += 2) {
    weight += weights[0][pairs[index]];
    other += weights[1][pairs[index]];
  }
  /** @type {Branch[] | undefined} */
  let children;
  const find = () => {
    /** @type {Map<number, number[]>} */
    const groups = new Map();
    for (let index = 0; index < pairs.length; index += 2) {
      const [stack, node] = [pairs[index], pairs[index + 1]];
      const [caller, next] = [tree.functions[node], tree.parents[node]];
      if (node !== 0 && !groups.get(caller)?.push(stack, next)) groups.set(caller, [stack, next]);
    }
    return widestFirst(groups, (caller, own) => callers(tree, weights, caller, own));
  };
  return { fn, weight, other, own: 0, children: () => (children ??= find()) };
}

/**
 * From the functions that were running to their callers.
 * @param {Tree} tree
 * @param {Sums} sums
 */
export function inverted(tree, { shown, other }) {
  const pairs = [];
  for (let node = 1; node < tree.count; node++) if (shown.own[node] + other.own[node] > 0) pairs.push(node, node);
  return callers(tree, [shown.own, other.own], 0, pairs);
}

/**
 * Where a function is on a stack for the first time.
 * @param {Tree} tree
 * @param {number} fn
 */
export function nodesOf(tree, fn) {
  const nodes = [];
  for (let node = 1; node < tree.count; node++) if (tree.functions[node] === fn && tree.isOutermost[node]) nodes.push(node);
  return nodes;
}

/**
 * The functions from the root to a function's widest frame.
 * @param {Tree} tree
 * @param {Sums} sums
 * @param {number} fn
 */
export function pathToWidest(tree, { shown }, fn) {
  const [first = 0, ...others] = nodesOf(tree, fn);
  const path = [];
  let node = others.reduce((widest, next) => (shown.totals[next] > shown.totals[widest] ? next : widest), first);
  for (; node !== 0; node = tree.parents[node]) path.push(tree.functions[node]);
  return path.reverse();
}
