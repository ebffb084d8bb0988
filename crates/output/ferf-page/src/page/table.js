// The table of functions, with their self and total shares.
import { byId, element, shareCell } from "./dom.js";
import { Kind, isInlined } from "./profile.js";
import { amount, label, percent } from "./words.js";

const FIRST_ROWS = 60;

/**
 * @typedef {object} Listing
 * @property {import("./sums.js").Sums} sums
 * @property {import("./state.js").State} state
 * @property {Uint8Array | undefined} matches
 * @property {(weight: number, other: number) => [number, number]} beforeAndAfter
 * @property {boolean} isTime
 */

export class Table {
  /**
   * @param {import("./profile.js").Profile} profile
   * @param {{ sort: (key: string) => void, choose: (fn: number) => void }} actions
   */
  constructor(profile, actions) {
    this.profile = profile;
    this.actions = actions;
    this.box = byId("functions");
  }

  /** @param {Listing} listing */
  draw(listing, most = FIRST_ROWS) {
    const { names, kinds, isComparison } = this.profile;
    const { sums: { shown, other }, state, matches } = listing;
    const whole = shown.totals[0];
    const growth = (/** @type {number} */ fn) => {
      const [before, after] = listing.beforeAndAfter(shown.ownOf[fn], other.ownOf[fn]);
      return after - before;
    };
    /** @type {Record<string, (fn: number) => number>} */
    const sizes = { self: (fn) => shown.ownOf[fn], total: (fn) => shown.totalOf[fn], change: (fn) => Math.abs(growth(fn)) };
    // A comparison starts with what changed most.
    const sort = isComparison && state.sort === "self" ? "change" : state.sort === "own" ? "self" : state.sort;
    const size = Object.hasOwn(sizes, sort) ? sizes[sort] : null;
    const listed = [];
    for (let fn = 1; fn < names.length; fn++) {
      const isWanted = matches ? matches[fn] : kinds[fn] !== Kind.thread;
      if (isWanted && shown.totalOf[fn] + other.totalOf[fn] > 0) listed.push(fn);
    }
    if (size) {
      const keys = Float64Array.from(names, (_, fn) => size(fn));
      listed.sort((one, next) => keys[next] - keys[one] || shown.totalOf[next] - shown.totalOf[one]);
    } else {
      listed.sort((one, next) => (names[one] < names[next] ? -1 : 1));
    }

    const header = element("tr");
    const titles = [...(isComparison ? [state.shares ? "Scaled" : "Change"] : []), "Self", "Total", "Function"];
    for (const title of titles) {
      const key = { Scaled: "change", Change: "change", Self: "self", Total: "total" }[title] ?? "name";
      const [cell, button] = [header.appendChild(element("th")), element("button", title)];
      button.onclick = () => this.actions.sort(isComparison ? ({ self: "own", change: "self" }[key] ?? key) : key);
      cell.append(button);
      if (key === sort) cell.ariaSort = key === "name" ? "ascending" : "descending";
    }
    const room = (this.box.clientWidth - 74 * (titles.length - 1) - 24) / 7.25;
    const rows = listed.slice(0, most).map((fn) => {
      const row = element("tr", "", fn === state.focus ? "chosen" : "");
      const [before, after] = listing.beforeAndAfter(shown.totalOf[fn], other.totalOf[fn]);
      const notes = [isInlined(kinds[fn]) && !isComparison && "inlined", isComparison && !before && "new", isComparison && !after && "vanished"];
      const note = notes.filter(Boolean).map((word) => ` (${word})`).join("");
      if (isComparison) row.append(element("td", (growth(fn) > 0 ? "+" : "") + amount(growth(fn), listing.isTime)));
      for (const weight of [shown.ownOf[fn], shown.totalOf[fn]]) row.append(shareCell(percent(weight, whole), (100 * weight) / whole));
      const button = Object.assign(element("button", label(names[fn], room - note.length) + note), { title: names[fn] });
      row.appendChild(element("td")).append(button);
      row.onclick = () => this.actions.choose(fn);
      return row;
    });
    const focused = [...this.box.querySelectorAll("button")].findIndex((button) => button === document.activeElement);
    this.box.querySelector("thead")?.replaceChildren(header);
    this.box.querySelector("tbody")?.replaceChildren(...rows);
    this.box.querySelectorAll("button")[focused]?.focus({ preventScroll: true });
    const more = Object.assign(byId("more-rows"), { hidden: listed.length <= most, textContent: `${listed.length - most} more functions` });
    more.onclick = () => this.draw(listing, most + 5 * FIRST_ROWS);
  }
}
