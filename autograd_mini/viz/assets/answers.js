// The film's panels of what the model answers: a curve, a plane, the classes, or a table.
const [lowestTarget, highestTarget] = extent(data.ys.map((row) => row[0]));

// From −1 for the lowest target to 1 for the highest.
const shareOfTarget = (y) => (2 * y - lowestTarget - highestTarget) / (highestTarget - lowestTarget || 1);
const shareOf = (output) => (data.isLogit ? Math.tanh(output / 2) : shareOfTarget(output));

const chosenIn = (frame) => frame.chosen && Array.from(frame.chosen, (letter) => letter.charCodeAt(0) - 65);

function key(hasNaN) {
  const classes = task === "numbers" ? [] : data.classes.map((name, k) => swatch(classColour(k), `class ${digits(name)}`));
  return hasNaN ? [...classes, swatch(css(NOT_FINITE), "not finite")] : classes;
}

// The class at each pixel. A boundary can pass between two points of the grid on the wrong side of
// a dot, so right around each dot, the model's answer for that very dot counts.
function regionsOf(outputs, size, chosen) {
  const best = (i) => outputs.reduce((top, scores, k) => (scores[i] > outputs[top][i] ? k : top), 0);
  const regions = Int8Array.from(outputs[0], (y, i) => (task === "classes" ? best(i) : y > data.threshold));
  const pixels = data.xs.map((x) => ranges.map(([low, high], k) => Math.floor(size * Math.abs(k - (x[k] - low) / (high - low)))));
  for (const reach of [[-1, 0, 1], [0]]) {
    pixels.forEach(([x, y], i) => reach.forEach((dx) => reach.forEach((dy) => { regions[(y + dy) * size + x + dx] = chosen[i]; })));
  }
  return regions;
}

// For each class, a bar of its rows, coloured by the class that the model takes them for.
function drawClasses(frame) {
  const { svg, width, height, caption } = panel("output");
  const tall = Math.min(34, height / frame.counts.length);
  const [left, room] = [64, width - 64 - 84];
  svg.replaceChildren(...frame.counts.flatMap((counts, k) => {
    const [total, y] = [counts.reduce((a, b) => a + b), k * tall];
    let x = left;
    const order = [k, ...counts.keys()].filter((other, i) => !i || other !== k);
    const bars = order.map((other) => {
      const wide = (room * counts[other]) / (total || 1);
      const fill = other < frame.counts.length ? classColour(other) : css(NOT_FINITE);
      return shape("rect", { x: (x += wide) - wide, y: y + 1, width: wide, height: tall * 0.8, fill });
    });
    const text = (at, look, words) => shape("text", { x: at, y: y + tall * 0.4 + 5, ...look }, words);
    return [...bars, text(left - 6, { class: "end" }, `class ${digits(data.classes[k])}`), text(left + room + 6, {}, `${whole(counts[k])} of ${whole(total)}`)];
  }));
  caption.replaceChildren(...key(frame.counts.some((counts) => counts.at(-1))));
}

function drawPlane(frame) {
  const { svg, width, height, caption } = panel("output");
  const side = Math.max(40, Math.min(width - LEFT - 8, height - BELOW - 4));
  const left = LEFT + (width - LEFT - 8 - side) / 2;
  const [across, up] = [axis(...ranges[0], left, left + side), axis(...ranges[1], 4 + side, 4)];
  const size = Math.min(task === "classes" ? 220 : 320, Math.round(1.5 * side));
  const outputs = frame.outputs.slice(0, task === "classes" ? undefined : 1).map((packed) => enlarged(unpack(packed), size));
  const canvas = byId("output").querySelector("canvas");
  Object.assign(canvas.style, { left: `${left}px`, top: "4px", width: `${side}px`, height: `${side}px` });
  canvas.hidden = false;
  const chosen = chosenIn(frame);
  const regions = chosen && regionsOf(outputs, size, chosen);
  const tints = outputs.map((_, k) => tinted(rgb(classColour(k)), 0.35));
  const colourOf = (i) => {
    if (Number.isNaN(outputs[0][i])) return NOT_FINITE;
    if (task === "classes") return tints[regions[i]] ?? NOT_FINITE;
    const share = Math.min(1, Math.abs(shareOf(outputs[0][i])));
    // Each side of the line keeps a tint, however unsure the model is.
    return signed(regions ? (regions[i] ? 1 : -1) * (0.12 + 0.48 * share) : 0.6 * share * Math.sign(shareOf(outputs[0][i])));
  };
  paintSquare(canvas, size, colourOf, regions && ((i) => regions[i]));
  const meaning = task === "numbers" ? `Orange is ${digits(lowestTarget)} and blue ${digits(highestTarget)}.`
    : task === "classes" ? "The background is the class with the largest output."
      : data.isLogit ? "On the line, both classes have the probability 0.5." : `On the line, the output is ${digits(data.threshold)}.`;
  const isWrong = (i) => chosen && chosen[i] !== data.labels[i];
  const rings = data.xs.some((_, i) => isWrong(i)) ? " A dot with a dark ring is classified wrongly." : "";
  caption.replaceChildren(...key(outputs[0].some(Number.isNaN)), meaning + rings);
  const r = Math.max(1.5, Math.min(7, side / 10 / Math.sqrt(data.xs.length) + 0.8));
  const dots = data.xs.map(([x, y], i) => {
    const fill = chosen ? classColour(data.labels[i]) : css(signed(shareOfTarget(data.ys[i][0])));
    const look = isWrong(i) ? { class: "wrong", stroke: css(INK), "stroke-width": 1.5 } : { stroke: chosen ? "#fff" : "#59636e", "stroke-width": r / 5 };
    return shape("circle", { cx: across(x), cy: up(y), r, fill, ...look });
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
  const gaps = outputs.some((ys) => ys.some(Number.isNaN)) ? " It is missing where it is not finite." : "";
  const curve = data.isLogit ? "probability of class 1" : "output";
  caption.replaceChildren(...(task === "classes" ? key(false) : []), `The dots are the targets, and the curve is the ${curve}.${gaps}`);
}

function fillTable(frame) {
  const named = (stem, row) => row.map((_, i) => (row.length > 1 ? `${stem} ${i + 1}` : stem));
  const heads = [...data.names, ...named("target", data.ys[0]), ...named(data.isLogit ? "probability" : "output", frame.table[0])];
  const fixed = (y) => (Math.abs(y) < 1000 ? y.toFixed(3).replace("-", "−") : digits(y));
  const rows = data.xs.map((x, i) => html("tr", {},
    ...[...x, ...data.ys[i]].map((number) => html("td", {}, digits(number))),
    ...frame.table[i].map((y) => html("td", { class: "output" }, fixed(data.isLogit ? 1 / (1 + Math.exp(-y)) : Number(y)))),
  ));
  byId("table").querySelector("table").replaceChildren(html("tr", {}, ...heads.map((text) => html("th", {}, text))), ...rows);
}
