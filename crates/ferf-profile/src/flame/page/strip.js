// The strip that shows the load over time, and on which a range is chosen.

function drawBars(canvas, profile, sums, range) {
  const width = (canvas.width = canvas.clientWidth * devicePixelRatio);
  const height = (canvas.height = canvas.clientHeight * devicePixelRatio);
  const pen = canvas.getContext("2d");
  const most = Math.max(1, ...sums.running.map((running, slice) => running + sums.waiting[slice]));
  const edge = (slice) => Math.round((slice * width) / profile.sliceCount);
  const [first, last] = range ?? [0, Infinity];
  if (range) {
    pen.fillStyle = "#8884";
    pen.fillRect(edge(first), 0, edge(last + 1) - edge(first), height);
  }
  for (let slice = 0; slice < profile.sliceCount; slice++) {
    pen.globalAlpha = slice >= first && slice <= last ? 1 : 0.3;
    let top = height;
    for (const [weights, kind] of [[sums.running, Kind.user], [sums.waiting, Kind.wait]]) {
      const tall = (0.92 * height * weights[slice]) / most;
      pen.fillStyle = colourOf(profile.looks[kind], "");
      pen.fillRect(edge(slice), (top -= tall), Math.max(1, edge(slice + 1) - edge(slice) - 1), tall);
    }
  }
}

// Marks at round times: 1, 2 or 5 times a power of ten.
function drawAxis(axis, profile) {
  const span = profile.sliceCount * profile.sliceLength;
  const least = span / Math.max(2, axis.clientWidth / 90);
  const step = [1, 2, 5, 10].map((digit) => digit * 10 ** Math.floor(Math.log10(least))).find((one) => one >= least);
  axis.replaceChildren();
  for (let time = 0; time < span; time += step) {
    const mark = axis.appendChild(element("span", time === 0 ? "0" : amount(time, true)));
    mark.style.left = `${(100 * time) / span}%`;
  }
}

// While the pointer is dragged, `preview` gets the first and last slice; at the end `choose` does, or null.
function watchStrip(strip, profile, { preview, choose }) {
  let start = null;
  const sliceAt = (x) => {
    const { left, width } = strip.getBoundingClientRect();
    return Math.max(0, Math.min(profile.sliceCount - 1, Math.floor(((x - left) / width) * profile.sliceCount)));
  };
  const rangeTo = (x) => (Math.abs(x - start) < 3 ? null : [sliceAt(Math.min(start, x)), sliceAt(Math.max(start, x))]);
  strip.onpointerdown = (event) => {
    start = event.clientX;
    strip.setPointerCapture(event.pointerId);
  };
  strip.onpointermove = (event) => start !== null && preview(rangeTo(event.clientX));
  strip.onpointerup = (event) => {
    if (start !== null) choose(rangeTo(event.clientX));
    start = null;
  };
}
