// Reads the profile that html.rs put in the page, and puts its figures into words.

const Kind = { thread: 0, user: 1, kernel: 2, inlinedUser: 3, inlinedKernel: 4, unmapped: 5, cut: 6, wait: 7 };

class Reader {
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
  }

  // Weights outgrow 32 bits, so this multiplies rather than shifts.
  number() {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  }

  text() {
    const length = this.number();
    this.at += length;
    return new TextDecoder().decode(this.bytes.subarray(this.at - length, this.at));
  }

  column(Type, length) {
    const column = new Type(length);
    for (let index = 0; index < length; index++) column[index] = this.number();
    return column;
  }
}

async function inflate(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

// A node is a frame with a parent, and so a stack; node 0 is the root, and parents come before children.
// A cell is what one stack cost in one series, thread and slice of time.
async function readProfile(base64) {
  const reader = new Reader(await inflate(base64));
  const facts = JSON.parse(reader.text());
  const names = reader.text().split("\n");
  const { nodeCount, cellCount } = facts;
  return {
    ...facts,
    names,
    sliceCount: Math.floor(facts.duration / facts.sliceLength) + 1,
    kinds: reader.column(Uint8Array, names.length),
    binaryOf: reader.column(Uint32Array, names.length),
    parents: reader.column(Uint32Array, nodeCount).map((distance, node) => node - distance),
    functions: reader.column(Uint32Array, nodeCount),
    cells: {
      isBaseline: reader.column(Uint8Array, cellCount),
      series: reader.column(Uint16Array, cellCount),
      thread: reader.column(Uint32Array, cellCount),
      node: reader.column(Uint32Array, cellCount),
      slice: reader.column(Uint16Array, cellCount),
      count: reader.column(Float64Array, cellCount),
      weight: reader.column(Float64Array, cellCount),
    },
  };
}

function amount(weight, isTime) {
  const units = isTime ? [" ns", " µs", " ms", " s"] : ["", " k", " M", " G"];
  const step = Math.min(3, Math.floor(Math.log10(Math.max(1, weight)) / 3));
  return Number((weight / 1000 ** step).toFixed(2)) + units[step];
}

function percent(part, whole) {
  return `${((100 * part) / (whole || 1)).toFixed(2)}%`;
}

function change(before, after) {
  if (before === 0) return "new";
  return (after >= before ? "+" : "−") + percent(Math.abs(after - before), before);
}
