// Adds up the cells that pass the filters, and offers the result as a tree of callees or of callers.
//
// A branch of either tree has `fn`, its function; `weight`, which gives its width; `other`, its weight in the
// other recording of a comparison; and `children()`. Branches are made only when they are drawn.

// `choice` has `series`, `threads` (a flag for each), `range` (of slices) and `showsBaseline`.
function addUp(profile, choice) {
  const { cells } = profile;
  const own = new Float64Array(profile.nodeCount);
  const otherOwn = new Float64Array(profile.nodeCount);
  const running = new Float64Array(profile.sliceCount);
  const waiting = new Float64Array(profile.sliceCount);
  const [first, last] = choice.range ?? [0, Infinity];
  let samples = 0;
  for (let cell = 0; cell < profile.cellCount; cell++) {
    if (cells.series[cell] !== choice.series || !choice.threads[cells.thread[cell]]) continue;
    const [node, slice, weight] = [cells.node[cell], cells.slice[cell], cells.weight[cell]];
    const isShown = (cells.isBaseline[cell] === 1) === choice.showsBaseline;
    if (isShown) (profile.kinds[profile.functions[node]] === Kind.wait ? waiting : running)[slice] += weight;
    if (slice < first || slice > last) continue;
    (isShown ? own : otherOwn)[node] += weight;
    if (isShown) samples += cells.count[cell];
  }
  const totals = withDescendants(profile, own);
  return { own, otherOwn, totals, otherTotals: withDescendants(profile, otherOwn), running, waiting, samples };
}

function withDescendants(profile, own) {
  const totals = own.slice();
  for (let node = profile.nodeCount - 1; node > 0; node--) totals[profile.parents[node]] += totals[node];
  return totals;
}

function once(make) {
  let value;
  return () => (value ??= make());
}

function linkChildren(profile) {
  const firstChild = new Uint32Array(profile.nodeCount);
  const nextSibling = new Uint32Array(profile.nodeCount);
  for (let node = 1; node < profile.nodeCount; node++) {
    nextSibling[node] = firstChild[profile.parents[node]];
    firstChild[profile.parents[node]] = node;
  }
  return { firstChild, nextSibling };
}

// From the threads to the functions that were running. Siblings are in the order of their names.
function calleeTree(profile, links, sums) {
  const byName = (one, other) => (profile.names[one.fn] < profile.names[other.fn] ? -1 : 1);
  const branch = (node) => ({
    fn: profile.functions[node],
    weight: sums.totals[node],
    other: sums.otherTotals[node],
    own: sums.own[node],
    children: once(() => {
      const children = [];
      for (let child = links.firstChild[node]; child !== 0; child = links.nextSibling[child]) {
        if (sums.totals[child] > 0) children.push(branch(child));
      }
      return children.sort(byName);
    }),
  });
  return branch(0);
}

// From the functions that were running to their callers, the costliest first. A branch holds the stacks
// that end with its path: `leaves` has each one's leaf, and `next` its first frame that is not yet placed.
function callerTree(profile, sums) {
  const branch = (fn) => {
    const self = { fn, weight: 0, other: 0, leaves: [], next: [], children: once(() => callersOf(self)) };
    return self;
  };
  const add = (to, leaf, next) => {
    to.weight += sums.own[leaf];
    to.other += sums.otherOwn[leaf];
    to.leaves.push(leaf);
    to.next.push(next);
  };
  const callersOf = ({ leaves, next }) => {
    const callers = new Map();
    next.forEach((node, index) => {
      if (node === 0) return;
      const fn = profile.functions[node];
      if (!callers.has(fn)) callers.set(fn, branch(fn));
      add(callers.get(fn), leaves[index], profile.parents[node]);
    });
    return [...callers.values()].filter((one) => one.weight > 0).sort((one, other) => other.weight - one.weight);
  };
  const root = branch(profile.functions[0]);
  for (let node = 1; node < profile.nodeCount; node++) {
    if (sums.own[node] > 0 || sums.otherOwn[node] > 0) add(root, node, node);
  }
  return root;
}

// A flag for each function. Text matches as it is, and also as a regular expression if it is one.
// Case counts only if the text has a capital.
function search(profile, text) {
  const flags = text === text.toLowerCase() ? "i" : "";
  const patterns = [new RegExp(text.replace(/[^\w\s]/g, "\\$&"), flags)];
  try {
    patterns.push(new RegExp(text, flags));
  } catch {
    // Half-typed expressions and names such as `operator(` are only text.
  }
  return Uint8Array.from(profile.names, (name, fn) => fn !== 0 && patterns.some((pattern) => pattern.test(name)));
}

// The weight of the stacks with a match. Each counts once, however many of its frames match.
function matchedWeight(profile, sums, matches) {
  const isMatched = new Uint8Array(profile.nodeCount);
  let weight = 0;
  for (let node = 1; node < profile.nodeCount; node++) {
    isMatched[node] = isMatched[profile.parents[node]] | matches[profile.functions[node]];
    if (isMatched[node]) weight += sums.own[node];
  }
  return weight;
}
