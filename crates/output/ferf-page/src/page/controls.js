// The controls and the fixed parts of the page: they change the state, and show it.
import { byId, element, swatch } from "./dom.js";
import { colourOf, colourOfChange } from "./words.js";

/** @typedef {import("./profile.js").Profile} Profile */

const FLAGS = /** @type {const} */ (["inverted", "baseline", "shares"]);

function hidingBoxes() {
  return [.../** @type {NodeListOf<HTMLInputElement>} */ (document.getElementsByName("hidden"))];
}

/**
 * Fills in what never changes.
 * @param {Profile} profile
 */
export function introduce(profile) {
  document.title = byId("title").textContent = profile.title;
  const verdict = [...(profile.headline ? [["Outcome", profile.headline]] : []), ...profile.verdict];
  byId("verdict-rows").append(...verdict.map(([title, text]) => {
    const row = element("div");
    row.append(element("dt", title), element("dd", text));
    return row;
  }));
  byId("verdict").hidden = verdict.length === 0;
  byId("timeline").hidden = profile.duration === 0 || profile.isComparison;
  for (const part of document.querySelectorAll("nav, main, footer")) part.removeAttribute("hidden");
  for (const control of document.querySelectorAll(".comparison")) control.toggleAttribute("hidden", !profile.isComparison);

  const used = new Set(profile.kinds);
  const [more, less] = profile.changed ? ["surely more", "surely less"] : ["more than before", "less"];
  const entries = profile.isComparison
    ? [[more, colourOfChange(1)], [less, colourOfChange(-1)]]
    : profile.looks.filter((_, kind) => used.has(kind)).map((look) => [look.legend, colourOf(look, "")]);
  for (const [legend, colour] of entries) {
    byId("legend").appendChild(element("span", legend)).prepend(swatch(colour));
  }
}

/**
 * @param {Profile} profile
 * @param {import("./sums.js").Measure[]} measures
 * @param {import("./threads.js").Group[]} groups
 * @param {import("./state.js").Store} store
 */
export function connect(profile, measures, groups, store) {
  byId("measure").append(...measures.map(({ name }, index) => new Option(name, `${index}`)));
  byId("threads").append(...groups.map(({ label, depth, key }) => new Option("\u2003".repeat(depth) + label, key)));
  const files = profile.binaries.map(({ path }, index) => new Option(path.slice(path.lastIndexOf("/") + 1), `${index + 1}`));
  byId("library").append(new Option("none", "0"), ...files.sort((one, other) => one.text.localeCompare(other.text)));

  byId("measure").onchange = () => store.change({ measure: Number(byId("measure").value) });
  byId("threads").onchange = () => store.change({ threads: byId("threads").value });
  const unzoomed = { zoom: [], skipped: 0 };
  byId("library").onchange = () => store.change({ library: Number(byId("library").value), ...unzoomed });
  for (const box of hidingBoxes()) {
    const hidden = () => hidingBoxes().filter((one) => one.checked).map((one) => one.value).join();
    box.onchange = () => store.change({ hidden: hidden(), ...unzoomed });
  }
  for (const flag of FLAGS) {
    byId(flag).onchange = () => store.change({ [flag]: byId(flag).checked, ...(flag === "inverted" ? unzoomed : {}) });
  }
  const search = byId("search");
  search.oninput = () => store.change({ search: search.value }, store.state.search !== "" && search.value !== "");
  byId("graph-tab").onclick = () => store.change({ showsFocus: false });
  byId("function-tab").onclick = () => store.change({ showsFocus: true });
  const reset = () => {
    store.reset();
    for (const id of ["scroller", "functions", "tracks"]) byId(id).scrollTop = 0;
  };
  byId("reset").onclick = reset;
  window.onkeydown = (event) => {
    const isTyping = event.target instanceof Element && event.target.matches("select, input:not([type=checkbox])");
    if (event.key === "Escape" && event.target === search) return store.change({ search: "" });
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Escape") reset();
    if (event.key === "i") byId("inverted").click();
    if (event.key === "/") {
      event.preventDefault();
      search.focus();
    }
  };
}

/** @param {import("./state.js").State} state */
export function reflect(state) {
  for (const key of /** @type {const} */ (["measure", "threads", "library", "search"])) {
    if (byId(key).value !== `${state[key]}`) byId(key).value = `${state[key]}`;
  }
  for (const flag of FLAGS) byId(flag).checked = state[flag];
  for (const box of hidingBoxes()) box.checked = state.hidden.split(",").includes(box.value);
  const showsFocus = state.showsFocus && state.focus !== 0;
  [byId("graph").hidden, byId("function").hidden] = [showsFocus, !showsFocus];
  [byId("graph-tab").ariaPressed, byId("function-tab").ariaPressed] = [`${!showsFocus}`, `${showsFocus}`];
  byId("function-tab").hidden = state.focus === 0;
}
