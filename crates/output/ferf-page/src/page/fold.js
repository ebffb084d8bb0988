// Makes the tree that is shown from the profile's: threads are grouped, and hidden frames count for their callers.
import { Kind, isInlined } from "./profile.js";

/**
 * @typedef {object} Tree
 * @property {number} count
 * @property {Uint32Array} parents
 * @property {Uint32Array} functions
 * @property {Uint32Array} firstChild
 * @property {Uint32Array} nextSibling
 * @property {Uint8Array} isOutermost Whether no frame above a node is of the same function.
 * @property {Uint32Array} nodeOf The node here of each of the profile's.
 */

/**
 * @param {import("./profile.js").Profile} profile
 * @param {Map<number, number[]>} threadFrames
 * @param {string[]} hidden
 * @param {number} library
 * @returns {Tree}
 */
export function fold(profile, threadFrames, hidden, library) {
  const { kinds, binaryOf, binaries } = profile;
  const [inlined, kernel, interpreter, recursion] = ["inlined", "kernel", "interpreter", "recursion"].map((name) => hidden.includes(name));
  const isHidden = Uint8Array.from(kinds, (kind, fn) => {
    const binary = binaryOf[fn];
    const isOfBinary = binary !== 0 && binary === library;
    return Number(isOfBinary || (inlined && isInlined(kind)) || (kernel && (kind === Kind.kernel || kind === Kind.inlinedKernel)));
  });

  const room = (interpreter ? 2 : 1) * profile.nodeCount + threadFrames.size;
  const [parents, functions, firstChild, nextSibling, nodeOf] = [0, 0, 0, 0, 0].map(() => new Uint32Array(room));
  // A million entries in a Map would take a second.
  const mask = 2 ** Math.ceil(Math.log2(2 * room)) - 1;
  const slots = new Uint32Array(mask + 1);
  let count = 1;
  /** @type {(parent: number, fn: number) => number} */
  const child = (parent, fn) => {
    let slot = (parent + Math.imul(fn, 0x9e3779b1)) & mask;
    for (; slots[slot] !== 0; slot = (slot + 1) & mask) {
      if (parents[slots[slot]] === parent && functions[slots[slot]] === fn) return slots[slot];
    }
    parents[count] = parent;
    functions[count] = fn;
    nextSibling[count] = firstChild[parent];
    return (firstChild[parent] = slots[slot] = count++);
  };
  /** @type {(parent: number, fn: number) => number} */
  const below = (parent, fn) => {
    let again = recursion ? parent : 0;
    while (again !== 0 && functions[again] !== fn) again = parents[again];
    return again || (isHidden[fn] ? parent : child(parent, fn));
  };
  // A stack without hosted code, such as a garbage collector's, keeps its interpreter. So each has two places, until that is known.
  const [folded, isHosted] = [new Uint32Array(profile.nodeCount), new Uint8Array(profile.nodeCount)];
  for (let node = 1; node < profile.nodeCount; node++) {
    const [parent, fn] = [profile.parents[node], profile.functions[node]];
    if (parent === 0) {
      nodeOf[node] = folded[node] = (threadFrames.get(node) ?? [fn]).reduce(child, 0);
      continue;
    }
    const binary = binaries[binaryOf[fn] - 1];
    if (interpreter) {
      folded[node] = binary?.isInterpreter ? folded[parent] : below(folded[parent], fn);
      isHosted[node] = Number(isHosted[parent] || binary?.isHosted === true);
    }
    nodeOf[node] = isHosted[node] ? folded[node] : below(nodeOf[parent], fn);
  }

  const [isOutermost, open] = [new Uint8Array(count), new Uint32Array(kinds.length)];
  for (let node = firstChild[0]; node !== 0; ) {
    isOutermost[node] = Number(open[functions[node]]++ === 0);
    let next = firstChild[node];
    for (; next === 0 && node !== 0; node = parents[node]) {
      open[functions[node]]--;
      next = nextSibling[node];
    }
    node = next;
  }
  return { count, parents, functions, firstChild, nextSibling, isOutermost, nodeOf };
}
