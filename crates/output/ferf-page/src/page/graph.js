// Draws a tree as frames, from the top down, and lets the pointer and the keyboard choose among them.
import { element, showTip } from "./dom.js";
import { label } from "./words.js";

/**
 * @typedef {import("./branches.js").Branch} Branch
 *
 * @typedef {object} Frame
 * @property {Branch} branch
 * @property {Frame | null} parent
 * @property {Frame[]} children
 * @property {number} depth
 * @property {number} left
 * @property {number} width
 * @property {number} crowd How many narrow siblings it stands for, or 0.
 * @property {number} skipped For a crowd, how many wider siblings come before it.
 *
 * What a graph needs to know of the page.
 * @typedef {object} Host
 * @property {(fn: number) => string} name
 * @property {(branch: Branch) => { colour: string, classes: string }} look
 * @property {(branch: Branch, crowd: number) => string[]} describe The name, and then the figures.
 * @property {(branch: Branch, crowd: number) => void} choose
 */

const ROW = 18;
const NARROWEST = 3;
const CHARACTER_WIDTH = 7.25;

/**
 * The last of `trunk` fills the width, less its `skipped` widest children. The narrowest children make a crowd, since
 * a gap would pass for the time of their caller itself.
 * @param {Branch[]} trunk
 * @param {number} skipped
 * @param {number} width
 */
function layOut(trunk, skipped, width) {
  /** @type {Frame[]} */
  const frames = [];
  /** @type {(branch: Branch, parent: Frame | null, left: number, width: number, crowd?: number, skipped?: number) => void} */
  const add = (branch, parent, left, width, crowd = 0, skipped = 0) => {
    frames.push({ branch, parent, children: [], depth: parent ? parent.depth + 1 : 0, left, width, crowd, skipped });
    parent?.children.push(frames[frames.length - 1]);
  };
  /** @type {(branches: Branch[], key: "weight" | "other") => number} */
  const sum = (branches, key) => branches.reduce((total, branch) => total + branch[key], 0);
  for (const branch of trunk) add(branch, frames.at(-1) ?? null, 0, width);
  const top = trunk[trunk.length - 1];
  const scale = width / ((skipped > 0 && sum(top.children().slice(skipped), "weight")) || top.weight);
  for (let index = trunk.length - 1; index < frames.length; index++) {
    const parent = frames[index];
    const children = parent.branch.children();
    const isTop = parent.branch === top;
    let [left, next] = [parent.left, isTop ? skipped : 0];
    // Opening a crowd always shows some of it, however many equal members it has.
    const least = isTop ? next + 40 : 0;
    for (; next < children.length && (children[next].weight * scale >= NARROWEST || (skipped > 0 && next < least)); next++) {
      add(children[next], parent, left, children[next].weight * scale);
      left += children[next].weight * scale;
    }
    const rest = children.slice(next);
    const crowd = { fn: 0, weight: sum(rest, "weight"), other: sum(rest, "other"), own: 0, children: () => [] };
    if (rest.length > 0 && (isTop || crowd.weight * scale >= 1)) add(crowd, parent, left, crowd.weight * scale, rest.length, next);
  }
  return frames;
}

/** @param {Frame} frame */
function pathTo(frame) {
  const path = [];
  for (let at = frame; at.parent; at = at.parent) path.push(at.branch.fn);
  return path.reverse();
}

export class Graph {
  /**
   * @param {HTMLElement} box
   * @param {Host} host
   * @param {(path: number[], skipped: number) => void} zoom
   */
  constructor(box, host, zoom) {
    this.box = box;
    this.host = host;
    this.zoom = zoom;
    /** @type {Map<EventTarget | null, Frame>} */
    this.frames = new Map();
    /** @type {Frame | null} */
    this.chosen = null;
    // The first click of two has moved another frame under the pointer.
    box.onclick = (event) => event.detail < 2 && this.open(this.frames.get(event.target));
    box.onpointermove = (event) => {
      const frame = event.pointerType === "touch" ? undefined : this.frames.get(event.target);
      showTip(frame ? host.describe(frame.branch, frame.crowd) : null, event);
    };
    box.onpointerleave = box.onwheel = () => showTip(null);
    box.onkeydown = (event) => this.press(event);
  }

  /** @param {Frame | undefined | null} frame */
  open(frame) {
    if (!frame) return;
    this.choose(frame);
    this.zoom(pathTo(frame.crowd && frame.parent ? frame.parent : frame), frame.skipped);
  }

  /** @param {Frame} frame */
  choose(frame, isQuiet = false) {
    this.chosen = frame;
    for (const [target, other] of this.frames) {
      const box = /** @type {HTMLElement} */ (target);
      if (box.classList.toggle("chosen", other === frame) && !isQuiet) box.scrollIntoView({ block: "nearest" });
    }
    if (!isQuiet) this.host.choose(frame.branch, frame.crowd);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const at = this.chosen;
    if (!at || event.ctrlKey || event.metaKey || event.altKey) return;
    const row = [...this.frames.values()].filter((frame) => frame.depth === at.depth).sort((one, other) => one.left - other.left);
    /** @type {Record<string, Frame | null | undefined>} */
    const moves = { ArrowUp: at.parent, ArrowDown: at.children[0], ArrowLeft: row[row.indexOf(at) - 1], ArrowRight: row[row.indexOf(at) + 1] };
    if (event.key === "Enter") this.open(at);
    else if (event.key in moves) this.choose(moves[event.key] ?? at);
    else return;
    event.preventDefault();
  }

  /**
   * @param {Branch} root
   * @param {number[]} path The functions from there to the frame that fills the width, as far as the tree has them.
   * @param {number} skipped
   * @returns {Branch} The one that fills the width.
   */
  draw(root, path, skipped) {
    const { box, host } = this;
    const trunk = [root];
    for (const fn of path) {
      const next = trunk[trunk.length - 1].children().find((child) => child.fn === fn);
      if (!next) break;
      trunk.push(next);
    }
    this.frames.clear();
    if (root.weight === 0) {
      box.style.height = "";
      box.replaceChildren(element("p", "The selection has no samples of this."));
      return root;
    }
    const frames = layOut(trunk, skipped, box.clientWidth);
    const drawn = document.createDocumentFragment();
    for (const frame of frames) {
      const { branch, depth, left, width, crowd } = frame;
      const [room, { colour, classes }] = [Math.floor((width - 6) / CHARACTER_WIDTH), host.look(branch)];
      const text = room < 3 ? "" : crowd ? `${crowd} more` : label(host.name(branch.fn), room);
      const shape = element("div", text, `frame ${crowd ? "crowd" : classes} ${depth < trunk.length - 1 ? "outer" : ""}`);
      shape.style.cssText = `top:${depth * ROW}px;left:${left}px;width:${Math.max(1, width - 1)}px;background-color:${colour}`;
      this.frames.set(drawn.appendChild(shape), frame);
    }
    box.style.height = `${(frames[frames.length - 1].depth + 1) * ROW}px`;
    box.replaceChildren(drawn);
    this.choose(frames[trunk.length - 1], true);
    return trunk[trunk.length - 1];
  }

  /** Scrolls to the frame that fills the width, with a few of those that lead to it. */
  reveal() {
    this.box.parentElement?.scrollTo({ top: Math.max(0, (this.chosen?.depth ?? 0) - 4) * ROW });
  }

  /** @param {Uint8Array | undefined} matches By function. */
  mark(matches) {
    for (const [box, frame] of this.frames) /** @type {HTMLElement} */ (box).classList.toggle("match", matches?.[frame.branch.fn] === 1);
  }
}
