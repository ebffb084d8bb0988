// One function's source lines and instructions, with their costs.
import { byId, element, shareCell } from "./dom.js";

/**
 * @param {string} title
 * @param {import("./profile.js").CodeRow[]} rows
 */
function codeTable(title, rows) {
  const table = element("table");
  for (const [share, place, text] of rows) {
    const figure = shareCell(share > 0 ? `${share.toFixed(2)}%` : "", share);
    table.appendChild(element("tr")).append(figure, element("td", place, "faint"), element("td", text));
  }
  return rows.length > 0 ? [element("h2", title), table] : [];
}

/**
 * @param {import("./profile.js").Profile} profile
 * @param {number} fn
 */
export function drawCode(profile, fn) {
  const binary = profile.binaries[profile.binaryOf[fn] - 1]?.path;
  const code = profile.code.find((one) => one.name === profile.names[fn] && one.binary === binary);
  const absent = "The page has the code of the hottest functions that were not inlined. For any other, run ferf annotate.";
  const notes = code ? ["Shares are of this function's own samples, over the whole recording.", ...code.notes] : [absent];
  const tables = code ? [...codeTable("Lines", code.lines), ...codeTable("Instructions", code.instructions)] : [];
  byId("code").replaceChildren(...notes.map((note) => element("p", note, "faint")), ...tables);
}
