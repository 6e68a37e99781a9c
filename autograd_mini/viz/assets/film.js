// The film: which frame is shown, the line that sums it up, and the loss curve.
const { frames, curves, places, ranges, task } = data;
const lastStep = Math.max(...frames.map((frame) => frame.step));
const player = new Player(show, Math.max(120, Math.min(500, 10000 / frames.length)));
const keptStep = frames.find((frame) => frame.isKept)?.step;
const unit = data.unit[0].toUpperCase() + data.unit.slice(1);
const whole = (x) => x.toLocaleString("en");

function show(position) {
  const frame = frames[position];
  const [rows, allRows] = data.rows;
  const facts = [frame.loss === null ? "no loss was reported" : `${data.lossName ? "loss" : "reported loss"} ${digits(frame.loss)}`];
  if ("validation" in frame) facts.push(`validation loss ${digits(frame.validation)}`);
  if (frame.counts) {
    const right = frame.counts.reduce((sum, row, k) => sum + row[k], 0);
    facts.push(`accuracy ${Math.floor((1000 * right) / rows) / 10}% (${whole(rows - right)} wrong)`);
  }
  const place = frame.isKept ? `Kept: ${data.unit} ${whole(frame.step)}` : `${unit} ${whole(frame.step)} of ${whole(lastStep)}`;
  byId("line").textContent = `${place}: ${facts.join(", ")}`;
  const hasDiverged = data.diverged !== null;
  byId("phase").textContent = hasDiverged ? `This run diverged at ${data.unit} ${whole(data.diverged)}. A lower learning rate may help.` : "";
  byId("notes").textContent = [
    keptStep === undefined ? "" : `Training kept the weights of ${data.unit} ${whole(keptStep)}, so the film ends on those.`,
    rows < allRows ? `Measured on ${whole(rows)} of the ${whole(allRows)} rows.` : "",
  ].join(" ");
  if (ranges.length) (ranges.length === 1 ? drawCurves : drawPlane)(frame);
  else if (frame.counts) drawClasses(frame);
  if (frame.table) fillTable(frame);
  drawNetwork(frame);
  drawLoss(frame);
}

let placeOfStep;
function drawLoss(frame) {
  const { svg, width, height } = panel("loss");
  // What follows a divergence would flatten all that led to it.
  const [low, high] = extent(finite(curves.flatMap(({ steps, losses }) => losses.filter((_, i) => steps[i] <= (data.diverged ?? Infinity)))));
  const isLog = low > 0 && high > 300 * low;
  const up = axis(isLog ? low : Math.min(0, low), high, height - BELOW, 18, isLog);
  const isStretched = byId("log-time").checked;
  const shift = Number(isStretched); // Step 0 has no logarithm.
  const shifted = axis(shift, Math.max(lastStep, 1) + shift, LEFT, width - 24, isStretched);
  const across = placeOfStep = Object.assign((step) => shifted(step + shift), shifted);
  across.ticks = shifted.ticks.filter((x) => Math.abs(x - Math.round(x)) < 1e-6).map((x) => (x === shift ? 0 : x));
  const colours = ["var(--blue)", "var(--amber)"];
  const heightOf = (loss) => (up(Number(loss)) >= up.to - 1 ? up(Number(loss)) : NaN);
  const dot = (step, loss, look) => (loss !== null && Number.isFinite(heightOf(loss)) ? shape("circle", { cx: across(step), cy: heightOf(loss), r: 4, ...look }) : "");
  const line = (step, look) => shape("line", { x1: across(step), x2: across(step), y1: up.from, y2: up.to, ...look });
  const mark = (id, step, text) => shape("g", { id, class: "mark" }, line(step),
    shape("text", { x: across(step), y: 13, "text-anchor": across(step) > width / 2 ? "end" : "start" }, text));
  const marks = [];
  const validation = curves.find((curve) => curve.name === "validation");
  if (data.diverged !== null) marks.push(mark("diverged", data.diverged, `diverged at ${whole(data.diverged)}`));
  if (validation && finite(validation.losses).length) {
    const lowest = extent(finite(validation.losses))[0];
    const step = validation.steps[validation.losses.indexOf(lowest)];
    const text = `lowest validation loss: ${digits(lowest, 3)}${step === keptStep ? ", kept" : ""}`;
    marks.push(dot(step, lowest, { id: "lowest", class: "ring", r: 6 }), data.diverged === null ? mark("best", step, text) : "");
    if (keptStep !== undefined && (keptStep !== step || data.diverged !== null)) marks.push(line(keptStep, { class: "kept" }));
  }
  svg.replaceChildren(
    ...frameOf(across, up, data.unit),
    ...curves.flatMap(({ name, steps, losses }, i) => [
      shape("path", { class: "curve", stroke: colours[i], d: polyline(steps.map(across), losses.map(heightOf)) }),
      shape("text", { x: LEFT + 6, y: up.from - 6 - 14 * i, style: `fill: var(--${i ? "orange" : "blue"})` }, name),
    ]),
    ...marks,
    line(frame.step, { id: "cursor", class: "cursor" }),
    dot(frame.step, frame.loss, { fill: colours[0] }),
    dot(frame.step, frame.validation ?? null, { fill: colours[1] }),
  );
}

addEventListener("DOMContentLoaded", () => {
  byId("output").hidden = !ranges.length && task === "numbers";
  byId("output").querySelector("h2").textContent = !ranges.length ? "What each class is taken for"
    : task === "numbers" || ranges.length === 1 ? "What it computes" : "The decision boundary";
  byId("table").hidden = !frames[0].table;
  byId("slider").setAttribute("aria-label", "Frame");
  byId("line").removeAttribute("aria-live"); // It changes ten times a second.
  byId("log-time").checked = lastStep > 200;
  byId("log-time").addEventListener("change", () => show(player.position));
  byId("loss").querySelector("svg").addEventListener("click", (event) => {
    const x = event.clientX - event.currentTarget.getBoundingClientRect().left;
    const distances = frames.map((frame) => Math.abs(placeOfStep(frame.step) - x));
    player.jump(distances.indexOf(Math.min(...distances)));
  });
  player.load(frames.length - 1);
  const watcher = new ResizeObserver(() => show(player.position));
  for (const plot of document.querySelectorAll(".plot")) watcher.observe(plot);
});
