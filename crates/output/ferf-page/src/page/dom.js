// The few ways in which the page touches the document. Names reach it through `textContent` alone.

/**
 * @template {HTMLElement} [Element=HTMLInputElement]
 * @param {string} id
 */
export function byId(id) {
  return /** @type {Element} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 */
export function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

/** @param {string} colour */
export function swatch(colour) {
  const square = element("i", "", "swatch");
  square.style.background = colour;
  return square;
}

/**
 * A table's cell, with a bar of `share` percent behind its text.
 * @param {string} text
 * @param {number} share
 */
export function shareCell(text, share) {
  const cell = element("td", text, "share");
  cell.style.setProperty("--share", `${share}%`);
  return cell;
}

/**
 * @param {string[] | null} lines None hides it.
 * @param {{ clientX: number, clientY: number }} [near]
 */
export function showTip(lines, near) {
  const tip = byId("tip");
  tip.hidden = !lines || !near;
  if (!lines || !near) return;
  tip.replaceChildren(...lines.map((line) => element("div", line)));
  tip.style.left = "0";
  const { width, height } = tip.getBoundingClientRect();
  tip.style.left = `${Math.max(0, Math.min(near.clientX + 14, innerWidth - width - 8))}px`;
  const fitsBelow = near.clientY + height + 24 < innerHeight;
  tip.style.top = `${fitsBelow ? near.clientY + 18 : Math.max(0, near.clientY - height - 12)}px`;
}
