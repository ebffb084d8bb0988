// Groups threads by their process, and numbered ones by their stem.
import { Kind } from "./profile.js";

/**
 * @typedef {import("./profile.js").Profile} Profile
 * @typedef {{ key: string, label: string, depth: number, members: number[], isThread: boolean }} Group
 */

/** How many single threads are offered, the busiest first. */
const MOST_THREADS = 200;

/**
 * `worker-12` and `opt 3yca3i0cvk8` have the stems `worker-*` and `opt *`.
 * @param {string} name
 */
function stemOf(name) {
  return name.replace(/([ \-_/#:.])[a-z.]*\d.*$|(?<=\D)\d+$/i, (_, divider) => `${divider ?? ""}*`);
}

/**
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => string} keyOf
 */
function groupBy(items, keyOf) {
  /** @type {Map<string, Item[]>} */
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}

/**
 * Returns the groups to choose from, and for each node of a thread's name the frames that stand for it in graphs.
 * It adds those frames' functions to the profile.
 * @param {Profile} profile
 */
export function groupThreads(profile) {
  const { threads, cells, names, functions } = profile;
  const counts = new Float64Array(threads.length);
  cells.thread.forEach((thread, cell) => (counts[thread] += cells.weight[cell]));
  const all = [...threads.keys()].sort((one, other) => counts[other] - counts[one]);
  const nameOf = (/** @type {number} */ thread) => names[functions[threads[thread].node]];
  const stems = groupBy([...new Set(all.map(nameOf))], stemOf);
  const stemNamed = (/** @type {string} */ name) => (stems.get(stemOf(name))?.length === 1 ? name : stemOf(name));
  // A thread has its maker's name until it sets its own. It gets one track, by the name under which it spent most.
  const idOf = (/** @type {number} */ thread) => (threads[thread].tid ? `${threads[thread].pid} ${threads[thread].tid}` : `${thread}`);
  const byId = groupBy(all, idOf);
  const stem = (/** @type {number} */ thread) => stemNamed(nameOf(byId.get(idOf(thread))?.[0] ?? thread));
  const processOf = (/** @type {number} */ thread) => threads[thread].process || stemNamed(nameOf(thread));

  /** @type {Group[]} */
  const groups = [{ key: "", label: "All threads", depth: 0, members: all, isThread: false }];
  const listed = new Set(all.slice(0, MOST_THREADS).map((thread) => threads[thread].tid));
  for (const [process, inProcess] of groupBy(all, processOf)) {
    /** @type {(key: string, name: string, depth: number, members: number[]) => boolean} */
    const offer = (key, name, depth, members) => {
      const tids = new Set(members.map((thread) => threads[thread].tid));
      const detail = tids.size > 1 ? `${tids.size} threads` : [...tids][0] || "all runs";
      groups.push({ key, label: `${name} (${detail})`, depth, members, isThread: tids.size === 1 });
      return tids.size > 1;
    };
    if (!offer(`process ${process}`, process, 0, inProcess)) continue;
    const byStem = groupBy(inProcess, stem);
    for (const [name, members] of byStem) {
      if (byStem.size > 1 && !offer(`stem ${process} ${name}`, name, 1, members)) continue;
      for (const [tid, own] of groupBy(members, (thread) => `${threads[thread].tid}`)) {
        if (listed.has(Number(tid))) offer(`thread ${process} ${name} ${tid}`, nameOf(own[0]), byStem.size > 1 ? 2 : 1, own);
      }
    }
  }

  /** @type {Map<string, number>} */
  const added = new Map();
  const functionOf = (/** @type {string} */ name) => {
    if (!added.has(name)) {
      added.set(name, names.push(name) - 1);
      profile.kinds.push(Kind.thread);
      profile.binaryOf.push(0);
    }
    return added.get(name) ?? 0;
  };
  /** @type {Map<number, number[]>} */
  const frames = new Map();
  for (const members of groupBy(all, (thread) => `${threads[thread].node}`).values()) {
    // Threads of one name in different programs have their stacks in common, so no one process can stand above them.
    const processes = new Set(members.map(processOf));
    const path = new Set([...(processes.size === 1 ? processes : []), stemNamed(nameOf(members[0]))]);
    frames.set(threads[members[0]].node, [...path].map(functionOf));
  }
  return { groups, frames };
}
