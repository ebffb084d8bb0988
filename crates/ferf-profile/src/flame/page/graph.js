// Draws a tree as frames. Names reach the document through `textContent` alone.

const ROW = 18;
const NARROWEST = 1;
const NARROWEST_WITH_TEXT = 24;

function element(tag, text = "") {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function isInlined(kind) {
  return kind === Kind.inlinedUser || kind === Kind.inlinedKernel;
}

// Each name moves its kind's colour a little, so that neighbours stand apart.
function colourOf(look, name) {
  let hash = 0;
  for (let index = Math.max(0, name.length - 24); index < name.length; index++) {
    hash = (hash * 31 + name.charCodeAt(index)) >>> 0;
  }
  const [hue, saturation, lightness] = look.colour;
  return `hsl(${hue + (hash % 17)} ${saturation}% ${lightness + ((hash >>> 8) % 7)}%)`;
}

// Red for more and blue for less; the greater the change, the deeper.
function colourOfChange(before, after) {
  const size = Math.abs(after - before) / Math.max(before, after, 1);
  return `hsl(${after > before ? 4 : 212} ${Math.min(85, 400 * size)}% ${88 - 26 * size}%)`;
}

// The branches from the root along `path`, a list of functions, as far as the tree has them.
function follow(root, path) {
  const branches = [root];
  for (const fn of path) {
    const next = branches.at(-1).children().find((child) => child.fn === fn);
    if (!next) break;
    branches.push(next);
  }
  return branches;
}

// The last of `trunk` fills the width, and those before it are the outer frames that lead to it.
// Neighbours that are too narrow to draw make a crowd; a gap would pass for the time of their caller itself.
function layOut(trunk, width) {
  const frames = [];
  const crowds = [];
  trunk.forEach((branch, depth) => {
    frames.push({ branch, depth, left: 0, width, parent: frames.at(-1), isOuter: depth < trunk.length - 1 });
  });
  const scale = width / trunk.at(-1).weight;
  for (let index = trunk.length - 1; index < frames.length; index++) {
    const parent = frames[index];
    const depth = parent.depth + 1;
    let left = parent.left;
    let crowd = null;
    for (const branch of parent.branch.children()) {
      const width = branch.weight * scale;
      if (width >= NARROWEST) {
        frames.push({ branch, depth, left, width, parent });
        crowd = null;
      } else {
        if (!crowd) crowds.push((crowd = { depth, left, width: 0, count: 0 }));
        crowd.width += width;
        crowd.count++;
      }
      left += width;
    }
  }
  return { frames, crowds: crowds.filter((crowd) => crowd.width >= NARROWEST) };
}

function pathOf(frame) {
  const path = [];
  for (let at = frame; at.parent; at = at.parent) path.unshift(at.branch.fn);
  return path;
}

// Each element of `graph` gets the frame that it shows as its property `frame`.
function drawFrames(graph, profile, { frames, crowds }, { isInverted, colour }) {
  const drawn = document.createDocumentFragment();
  const place = ({ depth, left, width }) =>
    `${isInverted ? "top" : "bottom"}:${depth * ROW}px;left:${left}px;width:${width > 3 ? width - 1 : width}px`;
  for (const crowd of crowds) {
    const box = element("div", crowd.width >= 4 * NARROWEST_WITH_TEXT ? `${crowd.count} more` : "");
    Object.assign(box, { className: "crowd", title: `${crowd.count} frames that are too narrow to draw` });
    box.style.cssText = place(crowd);
    drawn.append(box);
  }
  for (const frame of frames) {
    const { branch, width } = frame;
    const kind = profile.kinds[branch.fn];
    const box = element("div", width >= NARROWEST_WITH_TEXT ? profile.names[branch.fn] : "");
    const classes = ["frame", isInlined(kind) && "inlined", kind === Kind.cut && "cut", frame.isOuter && "outer"];
    box.className = classes.filter(Boolean).join(" ");
    box.style.cssText = `${place(frame)};background-color:${colour(branch)}`;
    box.frame = frame;
    drawn.append(box);
  }
  graph.style.height = `${(Math.max(frames.at(-1).depth, crowds.at(-1)?.depth ?? 0) + 1) * ROW}px`;
  graph.replaceChildren(drawn);
}

function markMatches(graph, matches) {
  for (const box of graph.querySelectorAll(".frame")) {
    box.classList.toggle("match", Boolean(matches?.[box.frame.branch.fn]));
  }
}

function showTip(tip, lines, { clientX, clientY }) {
  tip.replaceChildren(...lines.map((line) => element("div", line)));
  tip.hidden = false;
  tip.style.left = "0";
  const { width, height } = tip.getBoundingClientRect();
  tip.style.left = `${Math.max(0, Math.min(clientX + 14, innerWidth - width - 8))}px`;
  tip.style.top = `${clientY + height + 24 < innerHeight ? clientY + 18 : Math.max(0, clientY - height - 12)}px`;
}
