// The film's four panels. Each is drawn anew for each frame.
const { frames, curves, places, ranges, task } = data;
const lastStep = frames.at(-1).step;
const player = new Player(show, Math.max(120, Math.min(500, 10000 / frames.length)));
const finite = (numbers) => numbers.map(Number).filter(Number.isFinite);
const extent = (numbers) => [numbers.reduce((a, b) => Math.min(a, b), Infinity), numbers.reduce((a, b) => Math.max(a, b), -Infinity)];
const [lowestTarget, highestTarget] = extent(data.ys.map((row) => row[0]));
const weightSizes = finite(frames.flatMap((frame) => frame.weights)).map(Math.abs);
// A run that blows up would leave every earlier wire too thin to see.
const thickestWeight = Math.min(extent(weightSizes)[1], 20 * extent(finite(frames[0].weights).map(Math.abs))[1] || Infinity) || 1;
const scratch = html("canvas");
const LEFT = 50, BELOW = 32;

function panel(id) {
  const svg = byId(id).querySelector("svg");
  const { width, height } = svg.getBoundingClientRect();
  return { svg, width, height, caption: byId(id).querySelector("p") };
}

function show(position) {
  const frame = frames[position];
  const unit = data.unit[0].toUpperCase() + data.unit.slice(1);
  byId("line").textContent = `${unit} ${frame.step.toLocaleString("en")} of ${lastStep.toLocaleString("en")}: loss ${digits(frame.loss)}`;
  if (ranges.length) (ranges.length === 1 ? drawCurves : drawPlane)(frame);
  if (frame.table) fillTable(frame);
  drawNetwork(frame);
  drawLoss(frame);
}

let placeOfStep;
function drawLoss(frame) {
  const { svg, width, height } = panel("loss");
  const [low, high] = extent(finite(curves.flatMap((curve) => curve.losses)));
  const isLog = low > 0 && high > 300 * low;
  const up = axis(isLog ? low : Math.min(0, low), high, height - BELOW, 6, isLog);
  const isStretched = byId("log-time").checked;
  const shift = Number(isStretched); // Step 0 has no logarithm.
  const shifted = axis(shift, Math.max(lastStep, 1) + shift, LEFT, width - 24, isStretched);
  const across = placeOfStep = Object.assign((step) => shifted(step + shift), shifted);
  across.ticks = shifted.ticks.filter((x) => Math.abs(x - Math.round(x)) < 1e-6).map((x) => (x === shift ? 0 : x));
  const colours = ["var(--blue)", "var(--amber)"];
  const x = across(frame.step);
  svg.replaceChildren(
    ...frameOf(across, up, data.unit),
    ...curves.flatMap(({ name, steps, losses }, i) => [
      shape("path", { class: "curve", stroke: colours[i], d: polyline(steps.map(across), losses.map((y) => up(Number(y)))) }),
      shape("text", { x: LEFT + 6, y: up.from - 6 - 14 * i, style: `fill: var(--${i ? "orange" : "blue"})` }, name),
    ]),
    shape("line", { id: "cursor", class: "cursor", x1: x, x2: x, y1: up.from, y2: up.to }),
    Number.isFinite(up(Number(frame.loss))) ? shape("circle", { cx: x, cy: up(frame.loss), r: 4, fill: colours[0] }) : "",
  );
}

// From −1 for the lowest target to 1 for the highest.
const shareOfTarget = (y) => (2 * y - lowestTarget - highestTarget) / (highestTarget - lowestTarget || 1);
const shareOf = (output) => (data.isLogit ? Math.tanh(output / 2) : shareOfTarget(output));

function drawPlane(frame) {
  const { svg, width, height, caption } = panel("output");
  const side = Math.max(40, Math.min(width - LEFT - 8, height - BELOW - 4));
  const left = LEFT + (width - LEFT - 8 - side) / 2;
  const [across, up] = [axis(...ranges[0], left, left + side), axis(...ranges[1], 4 + side, 4)];
  const size = Math.min(task === "classes" ? 160 : 260, Math.round(side));
  const outputs = frame.outputs.slice(0, task === "classes" ? undefined : 1).map((packed) => enlarged(unpack(packed), size));
  const canvas = byId("output").querySelector("canvas");
  Object.assign(canvas.style, { left: `${left}px`, top: "4px", width: `${side}px`, height: `${side}px` });
  canvas.hidden = false;
  if (task === "classes") {
    const winner = (i) => outputs.reduce((best, scores, k) => (scores[i] > outputs[best][i] ? k : best), 0);
    const tints = outputs.map((_, k) => tinted(rgb(classColour(k)), 0.35));
    paintSquare(canvas, size, (i) => tints[winner(i)], winner);
    caption.textContent = "Each point has the colour of the class with the largest output.";
  } else {
    const colourOf = (i) => signed(Math.max(-1, Math.min(1, shareOf(outputs[0][i]))) * 0.6);
    paintSquare(canvas, size, colourOf, task === "two classes" ? (i) => outputs[0][i] > data.threshold : null);
    const line = task === "two classes" ? ` On the line, the output is ${digits(data.threshold)}.` : "";
    caption.textContent = `Orange is ${digits(lowestTarget)} and blue ${digits(highestTarget)}.${line}`;
  }
  const r = data.xs.length <= 12 ? 7 : data.xs.length <= 200 ? 3.5 : 2.5;
  const dots = data.xs.map(([x, y], i) => {
    const fill = task === "classes" ? classColour(data.labels[i]) : css(signed(shareOfTarget(data.ys[i][0])));
    return shape("circle", { cx: across(x), cy: up(y), r, fill, stroke: task === "numbers" ? "#59636e" : "#fff" });
  });
  svg.replaceChildren(...frameOf(across, up, ...data.names), ...dots);
}

function drawCurves(frame) {
  const { svg, width, height, caption } = panel("output");
  const across = axis(...ranges[0], LEFT, width - 12);
  let outputs = frame.outputs.map(unpack);
  if (data.isLogit) outputs = [outputs[0].map((x) => 1 / (1 + Math.exp(-x)))];
  const [low, high] = extent(task === "classes" ? frame.outputs.flatMap((packed) => packed.slice(0, 2)) : data.ys.flat());
  const margin = 0.2 * (high - low) || 1;
  const up = axis(low - margin, high + margin, height - BELOW, 4);
  const colourOf = (k) => (outputs.length > 1 ? classColour(k) : "var(--blue)");
  const xs = outputs[0].map((_, i) => across.from + ((across.to - across.from) * i) / (outputs[0].length - 1));
  const dot = (x, cy, fill) => shape("circle", { cx: across(x), cy, r: data.xs.length <= 200 ? 3 : 2, fill, opacity: 0.7 });
  const dots = data.xs.flatMap(([x], i) => (task === "classes" ? [dot(x, up.from - 6, classColour(data.labels[i]))]
    : data.ys[i].map((y, k) => dot(x, up(y), outputs.length > 1 ? colourOf(k) : "var(--amber)"))));
  const lines = outputs.map((ys, k) => shape("path", { class: "curve", stroke: colourOf(k), d: polyline(xs, ys.map(up)) }));
  const clipped = shape("svg", { width: Math.max(0, width), height: Math.max(0, up.from) }, ...dots, ...lines);
  svg.replaceChildren(...frameOf(across, up, data.names[0]), clipped);
  caption.textContent = `The dots are the targets, and the curve is the ${data.isLogit ? "sigmoid of the " : ""}output.`;
}

function responseMap(packed, x, y, size) {
  const numbers = unpack(packed);
  const [low, high] = packed;
  // Outputs that stay within ±1 keep that scale, so that a faint neuron looks faint.
  const peak = Math.max(1, -low, high);
  if (ranges.length === 2) {
    const pixels = enlarged(numbers, 28);
    return shape("image", { x, y, width: size, height: size, href: paintSquare(scratch, 28, (i) => signed(pixels[i] / peak)).toDataURL() });
  }
  const xs = numbers.map((_, i) => x + (size * i) / (numbers.length - 1));
  return shape("path", { class: "curve", stroke: "var(--ink)", d: polyline(xs, numbers.map((v) => y + size * (0.5 - (0.42 * v) / peak))) });
}

function drawNetwork(frame) {
  const { svg, width, height, caption } = panel("network");
  const layers = Object.keys(data.sizes).map(Number);
  const counts = Object.fromEntries(layers.map((layer) => [layer, places.filter(([each]) => each === layer).length]));
  const tallest = Math.max(...Object.values(counts));
  const column = (width - 24) / layers.length;
  const TOP = 34;
  const size = Math.max(6, Math.min(ranges.length ? 56 : 24, (height - TOP) / tallest - 4, column * 0.6));
  const middleOf = (layer) => 24 + (layers.indexOf(layer) + 0.5) * column - 12;
  const centres = places.map(([layer, i]) => {
    const gap = Math.min((height - TOP) / counts[layer], 1.6 * size);
    return [middleOf(layer), TOP + (height - TOP) / 2 + (i - (counts[layer] - 1) / 2) * gap];
  });
  const wires = data.wires.map(([from, to], i) => {
    const weight = Number(frame.weights[i]);
    const share = Math.min(1, Math.abs(weight) / thickestWeight) || 0;
    const [[x1, y1], [x2, y2]] = [centres[from], centres[to]];
    const style = { stroke: weight > 0 ? "var(--blue)" : "var(--amber)", "stroke-width": 0.4 + share * Math.min(7, 40 / tallest), opacity: 0.3 + 0.7 * share };
    return shape("line", { class: "wire", x1: x1 + size / 2, y1, x2: x2 - size / 2, y2, ...style }, shape("title", {}, digits(weight, 3)));
  });
  const neurons = places.flatMap(([layer, i], k) => {
    const [x, y] = centres[k].map((middle) => middle - size / 2);
    return [
      shape("rect", { class: "neuron", x: x - 0.5, y: y - 0.5, width: size + 1, height: size + 1, rx: frame.neurons ? 0 : size }),
      frame.neurons ? responseMap(frame.neurons[k], x, y, size) : "",
      layer ? "" : shape("text", { class: "end", x: x - 4, y: y + size / 2 + 4 }, shortened(data.names[i], x / 7)),
    ];
  });
  const headings = layers.flatMap((layer, k) => {
    const count = counts[layer] < data.sizes[layer] ? `${counts[layer]} of ${data.sizes[layer]}` : String(counts[layer]);
    const name = layer ? data.activations[layer] : `input${data.sizes[0] > 1 ? "s" : ""}`;
    const gap = k && layers[k - 1] < layer - 1 ? shape("text", { class: "middle", x: middleOf(layer) - column / 2, y: height / 2 }, "…") : "";
    return [gap, ...[count, name].map((text, i) => shape("text", { class: "middle", x: middleOf(layer), y: 13 + 13 * i }, text))];
  });
  svg.replaceChildren(...wires, ...neurons, ...headings);
  const maps = ranges.length ? " A square shows its neuron's output for every input." : "";
  caption.textContent = `Blue is positive and orange negative; a thicker weight is larger.${maps}`;
}

const shortened = (text, most) => (text.length <= Math.max(3, most) ? text : `${text.slice(0, Math.max(2, most - 1))}…`);

function fillTable(frame) {
  const named = (stem, row) => row.map((_, i) => (row.length > 1 ? `${stem} ${i + 1}` : stem));
  const heads = [...data.names, ...named("target", data.ys[0]), ...named(data.isLogit ? "logit" : "output", frame.table[0])];
  const fixed = (y) => (Math.abs(y) < 1000 ? y.toFixed(3).replace("-", "−") : digits(y));
  const rows = data.xs.map((x, i) => html("tr", {},
    ...[...x, ...data.ys[i]].map((number) => html("td", {}, digits(number))),
    ...frame.table[i].map((y) => html("td", { class: "output" }, fixed(y))),
  ));
  byId("table").querySelector("table").replaceChildren(html("tr", {}, ...heads.map((text) => html("th", {}, text))), ...rows);
}

byId("output").hidden = !ranges.length;
byId("output").querySelector("h2").textContent = task === "numbers" || ranges.length === 1 ? "What it computes" : "The decision boundary";
byId("table").hidden = !frames[0].table;
byId("slider").setAttribute("aria-label", "Frame");
byId("line").removeAttribute("aria-live"); // It changes ten times a second.
byId("log-time").checked = lastStep > 200;
byId("log-time").addEventListener("change", () => show(player.position));
byId("loss").querySelector("svg").addEventListener("pointerdown", (event) => {
  const x = event.clientX - event.currentTarget.getBoundingClientRect().left;
  const distances = frames.map((frame) => Math.abs(placeOfStep(frame.step) - x));
  player.jump(distances.indexOf(Math.min(...distances)));
});
player.load(frames.length - 1);
const watcher = new ResizeObserver(() => show(player.position));
for (const plot of document.querySelectorAll(".plot")) watcher.observe(plot);
