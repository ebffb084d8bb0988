// Figures and names, put into words and colours.

/**
 * @param {number} weight
 * @param {boolean} isTime
 */
export function amount(weight, isTime) {
  const units = isTime ? [" ns", " µs", " ms", " s"] : ["", " k", " M", " G"];
  const step = Math.min(3, Math.floor(Math.log10(Math.max(1, Math.abs(weight))) / 3));
  return Number((weight / 1000 ** step).toFixed(2)) + units[step];
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  return `${((100 * part) / (whole || 1)).toFixed(2)}%`;
}

/**
 * @param {number} before
 * @param {number} after
 */
export function change(before, after) {
  if (before === after) return "unchanged";
  if (before === 0 || after === 0) return before === 0 ? "new" : "vanished";
  return (after > before ? "+" : "−") + percent(Math.abs(after - before), before);
}

/**
 * The names in a function's path, without arguments. Of Rust's `<Type as Trait>::method`, the type stays.
 * @param {string} name
 */
function pathOf(name) {
  const [kept, hides] = [/** @type {string[]} */ ([]), /** @type {boolean[]} */ ([])];
  const text = name.replaceAll("(anonymous namespace)::", "");
  for (const piece of text.split(/(operator ?(?:\(\)|[^\w\s(]+)|->|[<>()]| as )/)) {
    const isShown = !hides.includes(true);
    if (piece === "<") hides.push(!isShown || /[\w:\]]$/.test(kept.at(-1) ?? ""));
    else if (piece === "(") hides.push(!isShown || !(kept.at(-1) ?? "").endsWith("."));
    else if (piece === ">" || piece === ")") hides.pop();
    else if (piece === " as " && hides.length > 0) hides[hides.length - 1] = true;
    else if (piece && isShown) kept.push(piece);
  }
  return kept.join("").split("::").filter(Boolean);
}

/**
 * The forms of a name in Python, JavaScript or Java, the longest first. There are none for any other name.
 * @param {string} name
 */
function hostedForms(name) {
  const inFile = /^py::([^:]*):(.*)$/.exec(name) ?? /^JS:(.*?) ((?:\/|\w+:).*?)(?::\d+)?$/.exec(name);
  if (inFile) {
    const file = inFile[2].slice(inFile[2].lastIndexOf("/") + 1);
    // A module's own code and a function without a name are known only by their place.
    if (["", "<module>"].includes(inFile[1])) return [`${inFile[1] || "<anonymous>"} ${file}`, file];
    const names = inFile[1].replaceAll(".<locals>", "").split(".");
    return [`${names.join(".")} ${file}`, names.join("."), names.slice(names.at(-1)?.startsWith("<") ? -2 : -1).join(".")];
  }
  const method = /^[\w.$[\]]+ ((?:[\w$]+\.)*)([\w$]+)\.([\w$<>]+)\(.*\)$/.exec(name);
  if (!method) return [];
  const inClass = `${method[2]}.${method[3]}`;
  return method[3].startsWith("<") ? [method[1] + inClass, inClass] : [method[1] + inClass, inClass, method[3]];
}

/**
 * As much of a name as fits in `room` characters. Its end tells it apart, so its start goes first.
 * @param {string} name
 * @param {number} room
 */
export function label(name, room) {
  if (name.length <= room || name.startsWith("[")) return name;
  const forms = hostedForms(name);
  if (forms.length > 0) return forms.find((form) => form.length <= room) ?? forms[forms.length - 1];
  const path = pathOf(name);
  while (path.length > 1 && path.join("::").length > room) {
    // A closure or a constructor is known only by what it is in.
    if (path.length === 2 && /^(\{|new$|drop$|call|operator)/.test(path[1])) break;
    path.shift();
  }
  const short = path.join("::") || name;
  return short.length > room && !short.includes(" ") ? short.slice(short.lastIndexOf("/") + 1) : short;
}

/**
 * Each name moves its kind's colour a little, so that neighbours stand apart.
 * @param {import("./profile.js").Look} look
 * @param {string} name
 */
export function colourOf(look, name) {
  let hash = 0;
  for (let index = Math.max(0, name.length - 24); index < name.length; index++) {
    hash = (hash * 31 + name.charCodeAt(index)) >>> 0;
  }
  const [hue, saturation, lightness] = look.colour;
  return `hsl(${hue + (hash % 17)} ${saturation}% ${lightness + ((hash >>> 8) % 7)}%)`;
}

/**
 * Red for more and blue for less. The largest change is the deepest, however small a share of its own frame it is.
 * @param {number} size From -1 to 1.
 */
export function colourOfChange(size) {
  const depth = Math.min(1, Math.abs(size));
  return `hsl(${size > 0 ? 4 : 212} ${Math.min(85, 300 * depth)}% ${88 - 20 * depth}%)`;
}
