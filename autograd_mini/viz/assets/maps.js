// Drawing numbers that the engine worked out on a grid: as colours, as curves, and their axes.
const rgb = (hex) => [1, 3, 5].map((i) => parseInt(hex.slice(i, i + 2), 16));
const [ORANGE, BLUE] = data.colours.map(rgb);
const finite = (numbers) => numbers.map(Number).filter(Number.isFinite);
const extent = (numbers) => [numbers.reduce((a, b) => Math.min(a, b), Infinity), numbers.reduce((a, b) => Math.max(a, b), -Infinity)];
const LEFT = 50, BELOW = 32;
const NOT_FINITE = [200, 60, 50];
const INK = [31, 35, 40];
const tinted = (colour, strength) => colour.map((part) => 255 + (part - 255) * strength);
const signed = (share) => (Number.isNaN(share) ? NOT_FINITE : tinted(share > 0 ? BLUE : ORANGE, Math.min(1, Math.abs(share))));
const css = (colour) => `rgb(${colour.map(Math.round).join()})`;
const classColour = (label) => data.colours[label % data.colours.length];

function panel(id) {
  const svg = byId(id).querySelector("svg");
  const { width, height } = svg.getBoundingClientRect();
  return { svg, width, height, caption: byId(id).querySelector("p") };
}

const swatch = (colour, text) => html("span", { class: "swatch" }, html("i", { style: `background: ${colour}` }), text);

function unpack([low, high, text]) {
  return Float64Array.from(atob(text), (byte) => (byte === "\xff" ? NaN : low + (high - low) * (byte.charCodeAt(0) / 254)));
}

// A square grid, whose first row is the lowest, blended to size × size with the top row first.
function enlarged(grid, size) {
  const side = Math.sqrt(grid.length);
  const between = (i) => ((i + 0.5) / size) * (side - 1);
  const result = new Float64Array(size * size);
  for (let row = 0; row < size; row++) {
    for (let column = 0; column < size; column++) {
      const [x, y] = [between(column), between(size - 1 - row)];
      const [corner, u, v] = [Math.floor(y) * side + Math.floor(x), x % 1, y % 1];
      const [lower, upper] = [grid[corner] * (1 - u) + grid[corner + 1] * u, grid[corner + side] * (1 - u) + grid[corner + side + 1] * u];
      result[row * size + column] = lower * (1 - v) + upper * v;
    }
  }
  return result;
}

// Colours each pixel by its index. Where `regionOf` changes, there is a line.
function paintSquare(canvas, size, colourOf, regionOf) {
  const image = new ImageData(size, size);
  const regions = regionOf && Int8Array.from({ length: size * size }, (_, i) => regionOf(i));
  for (let i = 0; i < size * size; i++) {
    const differs = (other) => regions[other] !== regions[i];
    const isBorder = regions && ((i % size < size - 1 && differs(i + 1)) || (i >= size && differs(i - size)));
    image.data.set(isBorder ? INK : colourOf(i), 4 * i);
    image.data[4 * i + 3] = 255;
  }
  canvas.width = canvas.height = size;
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function polyline(xs, ys) {
  let isDown = false;
  return Array.from(xs, (x, i) => {
    const command = isDown ? "L" : "M";
    isDown = Number.isFinite(ys[i]);
    return isDown ? `${command}${x.toFixed(1)} ${Math.max(-1e4, Math.min(1e4, ys[i])).toFixed(1)}` : "";
  }).join("");
}

function roundTicks(low, high, count) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const gap = power * [1, 2, 5, 10].find((each) => each * power >= rough);
  const first = Math.ceil(low / gap);
  return Array.from({ length: Math.min(20, Math.floor(high / gap) - first + 1) || 0 }, (_, i) => (first + i) * gap);
}

// From numbers to pixels, with a few round numbers for ticks.
function axis(low, high, from, to, isLog = false) {
  const warp = isLog ? Math.log10 : (x) => x;
  const [a, b] = low < high ? [warp(low), warp(high)] : [warp(low) - 1, warp(low) + 1];
  const place = (x) => from + (to - from) * ((warp(x) - a) / (b - a));
  const count = Math.max(4.5, Math.abs(to - from) / 50);
  place.ticks = isLog ? roundTicks(a, b, Math.min(count, b - a)).map((x) => 10 ** x) : roundTicks(a, b, count);
  return Object.assign(place, { from, to });
}

function frameOf(across, up, acrossName, upName = "") {
  const [left, right, bottom, top] = [across.from, across.to, up.from, up.to];
  return [
    shape("rect", { class: "rule", x: left, y: top, width: Math.max(0, right - left), height: Math.max(0, bottom - top) }),
    ...across.ticks.map((x) => shape("text", { class: "middle", x: across(x), y: bottom + 14 }, digits(x))),
    ...up.ticks.map((y) => shape("text", { class: "end", x: left - 5, y: up(y) + 4 }, digits(y))),
    shape("text", { class: "middle", x: (left + right) / 2, y: bottom + 28 }, acrossName),
    shape("text", { class: "middle", transform: `translate(${left - 36} ${(top + bottom) / 2}) rotate(-90)` }, upName),
  ];
}
