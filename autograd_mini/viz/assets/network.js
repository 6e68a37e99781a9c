// The film's panel of the network: its weights, its neurons' responses, and their health.
const weightSizes = finite(frames.flatMap((frame) => frame.weights)).map(Math.abs);
// A run that blows up would leave every earlier wire too thin to see.
const thickestWeight = Math.min(extent(weightSizes)[1], 20 * extent(finite(frames[0].weights).map(Math.abs))[1] || Infinity) || 1;
const scratch = html("canvas");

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

const HEALTH = { d: "dead", s: "saturated" };
const healthMark = (health, x, y, size) => shape("path", {
  class: `health ${health}`,
  d: health === "dead" ? `M${x} ${y}l${size} ${size}m0 ${-size}l${-size} ${size}` : `M${x - 2} ${y - 2}h${size + 4}v${size + 4}h${-size - 4}z`,
});

function drawNetwork(frame) {
  const { svg, width, height, caption } = panel("network");
  const layers = Object.keys(data.sizes).map(Number);
  const counts = Object.fromEntries(layers.map((layer) => [layer, places.filter(([each]) => each === layer).length]));
  const tallest = Math.max(...Object.values(counts));
  const column = (width - 24) / layers.length;
  const TOP = frames.some((each) => /[ds]/.test(Object.values(each.health).join(""))) ? 47 : 34;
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
    const style = !Number.isFinite(weight) ? { stroke: "var(--red)", "stroke-width": 1.5, "stroke-dasharray": "3 4" }
      : { stroke: weight > 0 ? "var(--blue)" : "var(--amber)", "stroke-width": 0.4 + share * Math.min(7, 40 / tallest), opacity: 0.3 + 0.7 * share };
    return shape("line", { class: "wire", x1: x1 + size / 2, y1, x2: x2 - size / 2, y2, ...style }, shape("title", {}, digits(weight, 3)));
  });
  const neurons = places.flatMap(([layer, i], k) => {
    const [x, y] = centres[k].map((middle) => middle - size / 2);
    return [
      shape("rect", { class: "neuron", x: x - 0.5, y: y - 0.5, width: size + 1, height: size + 1, rx: frame.neurons ? 0 : size }),
      frame.neurons ? responseMap(frame.neurons[k], x, y, size) : "",
      ...(HEALTH[frame.health[layer][i]] ? [healthMark(HEALTH[frame.health[layer][i]], x, y, size)] : []),
      layer ? "" : shape("text", { class: "end", x: x - 4, y: y + size / 2 + 4 }, shortened(data.names[i], x / 7)),
    ];
  });
  const headings = layers.flatMap((layer, k) => {
    const count = counts[layer] < data.sizes[layer] ? `${counts[layer]} of ${data.sizes[layer]}` : String(counts[layer]);
    const name = layer ? data.activations[layer] : `input${data.sizes[0] > 1 ? "s" : ""}`;
    const gap = k && layers[k - 1] < layer - 1 ? shape("text", { class: "middle", x: middleOf(layer) - column / 2, y: height / 2 }, "…") : "";
    const ill = Object.entries(HEALTH).flatMap(([letter, word]) => {
      const many = frame.health[layer].split(letter).length - 1;
      return many ? [`${many} ${word}`] : [];
    });
    return [gap, ...[count, name, ill.join(", ")].map((text, i) => shape("text", { class: i < 2 ? "middle" : "middle ill", x: middleOf(layer), y: 13 + 13 * i }, text))];
  });
  svg.replaceChildren(...wires, ...neurons, ...headings);
  const maps = ranges.length ? " A square shows its neuron's output for every input." : "";
  const notes = {
    " A dashed red weight, or a red square, is not finite.": finite(frame.weights).length < frame.weights.length || frame.neurons?.some((map) => atob(map[2]).includes("\xff")),
    " A crossed neuron is dead: its slope is 0 in every row.": svg.querySelector(".dead"),
    " A neuron in a dotted frame is saturated: its slope is almost 0 in nine rows of ten.": svg.querySelector(".saturated"),
  };
  caption.textContent = `Blue is positive and orange negative; a thicker weight is larger.${maps}${Object.keys(notes).filter((note) => notes[note]).join("")}`;
}

const shortened = (text, most) => (text.length <= Math.max(3, most) ? text : `${text.slice(0, Math.max(2, most - 1))}…`);
