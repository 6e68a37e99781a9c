// Shows numbers that the engine worked out. Nothing is computed here.
"use strict";
const { cards, steps, notes } = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const svg = document.querySelector("#stage > svg");
const edges = [...svg.querySelectorAll(".edge")];
let shown = 0; // How many steps have been taken.
let chosen = null;
let player = null;

cards.forEach((card, i) => {
  card.element = byId(`card-${i}`);
  const texts = [...card.element.querySelectorAll("text")];
  [card.valueText, card.gradientText] = [texts.at(-3), texts.at(-1)];
  card.element.setAttribute("tabindex", 0);
  card.element.addEventListener("keydown", (event) => event.key === "Enter" && choose(i));
});

function show(count) {
  shown = Math.max(0, Math.min(steps.length, count));
  const taken = steps.slice(0, shown);
  const step = taken.at(-1);
  const computed = new Set(taken.map((each) => each.card));
  const backward = taken.filter((each) => each.gradient !== null);
  const latest = new Map(backward.map((each) => [each.card, each]));
  const passed = new Set(backward.flatMap((each) => each.arrows));
  cards.forEach((card, i) => {
    const { gradient = "…", exact = "" } = latest.get(i) ?? {};
    const sign = /^(0|…|NaN)$| … /.test(gradient) ? "unsigned" : gradient[0] === "−" ? "negative" : "positive";
    card.valueText.textContent = computed.has(i) ? card.value : "…";
    card.gradientText.textContent = gradient;
    card.gradientText.setAttribute("class", `gradient ${sign}`);
    card.element.dataset.gradient = exact;
    card.element.classList.toggle("waiting", shown > 0 && !computed.has(i));
    card.element.classList.toggle("lit", step?.card === i);
    card.element.classList.toggle("chosen", chosen === i);
  });
  for (const edge of edges) {
    edge.classList.toggle("waiting", !passed.has(edge.id));
    edge.classList.toggle("lit", step?.arrows.includes(edge.id) ?? false);
  }
  const pass = backward.length ? "Backward" : "Forward";
  byId("phase").textContent = step ? `${pass} pass, step ${shown} of ${steps.length}.` : `${steps.length} steps.`;
  byId("line").textContent = step?.line ?? "Press Next or →. Click a card to see where its gradient comes from.";
  byId("slider").value = shown;
  byId("back").disabled = shown === 0;
  byId("next").disabled = shown === steps.length;
  listContributions();
}

function listContributions() {
  const panel = byId("contributions");
  panel.hidden = chosen === null;
  if (panel.hidden) return;
  const own = steps.filter((step) => step.card === chosen && step.gradient !== null);
  panel.querySelector("h2").textContent = `The gradient of ${cards[chosen].name} comes to ${own.at(-1).gradient}`;
  panel.querySelector("ol").replaceChildren(...own.map((step) => {
    const item = document.createElement("li");
    item.textContent = step.line;
    item.classList.toggle("later", steps.indexOf(step) >= shown);
    return item;
  }));
}

function choose(card) {
  chosen = card;
  show(shown);
}

function go(count) {
  show(count);
  if (shown) follow(steps[shown - 1]);
}

function setPlaying(on) {
  clearInterval(player);
  player = on ? setInterval(() => (go(shown + 1), shown === steps.length && setPlaying(false)), 1100) : null;
  byId("play").textContent = on ? "Pause" : "Play";
}

function togglePlaying() {
  if (!player) go(shown === steps.length ? 1 : shown + 1);
  setPlaying(!player && shown < steps.length);
}

function stepTo(count) {
  setPlaying(false);
  go(count);
}

// The camera: the point of the drawing at the centre of the stage, and pixels for each unit.
const { width: fullWidth, height: fullHeight } = svg.viewBox.baseVal;
const READABLE = 0.85;
let camera;
let userHasZoomed = false;

function aim(x, y, scale) {
  const { width, height } = svg.getBoundingClientRect();
  camera = { x, y, scale: Math.max(0.02, Math.min(6, scale)) };
  const [w, h] = [width / camera.scale, height / camera.scale];
  svg.setAttribute("viewBox", `${x - w / 2} ${y - h / 2} ${w} ${h}`);
}

function fit() {
  const { width, height } = svg.getBoundingClientRect();
  aim(fullWidth / 2, fullHeight / 2, Math.min(1.8, width / fullWidth, height / fullHeight));
}

function pan(right, down) {
  aim(camera.x - right / camera.scale, camera.y - down / camera.scale, camera.scale);
}

function zoom(factor, clientX, clientY) {
  const box = svg.getBoundingClientRect();
  const right = clientX === undefined ? 0 : clientX - box.left - box.width / 2;
  const down = clientY === undefined ? 0 : clientY - box.top - box.height / 2;
  userHasZoomed = true;
  pan(-right, -down);
  aim(camera.x, camera.y, camera.scale * factor);
  pan(right, down);
}

// Keep the step in view, at a size that can be read. The card matters most, so it goes last.
function follow(step) {
  if (!userHasZoomed && camera.scale < READABLE) aim(camera.x, camera.y, 1);
  const stage = svg.getBoundingClientRect();
  const shift = (low, high, from, to) => Math.max(0, from + 12 - low) || Math.min(0, to - 12 - high);
  const result = step.arrows.length ? step.arrows[0].split("-")[1] : step.card;
  for (const card of [result, step.card]) {
    const box = cards[card].element.getBoundingClientRect();
    pan(shift(box.left, box.right, stage.left, stage.right), shift(box.top, box.bottom, stage.top, stage.bottom));
  }
}

const pointers = new Map();
let travelled = 0;
svg.addEventListener("pointerdown", (event) => {
  pointers.set(event.pointerId, event);
  travelled = 0;
});
addEventListener("pointermove", (event) => {
  const before = pointers.get(event.pointerId);
  if (!before) return;
  const other = [...pointers.values()].find((each) => each !== before);
  const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
  travelled += apart(event, before);
  if (other) zoom(apart(event, other) / (apart(before, other) || 1), other.clientX, other.clientY);
  else pan(event.clientX - before.clientX, event.clientY - before.clientY);
  pointers.set(event.pointerId, event);
});
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, (event) => pointers.delete(event.pointerId));
svg.addEventListener("click", (event) => {
  const card = cards.findIndex((each) => each.element.contains(event.target));
  if (travelled < 6) choose(card < 0 ? null : card);
});
svg.addEventListener("wheel", (event) => {
  // In a notebook, a plain wheel belongs to the notebook.
  if (window.parent !== window && !event.ctrlKey) return;
  event.preventDefault();
  zoom(Math.exp(-event.deltaY / 400), event.clientX, event.clientY);
}, { passive: false });

const clicks = {
  "back": () => stepTo(shown - 1),
  "next": () => stepTo(shown + 1),
  "play": togglePlaying,
  "close": () => choose(null),
  "zoom-in": () => zoom(1.3),
  "zoom-out": () => zoom(1 / 1.3),
  "fit": () => ((userHasZoomed = true), fit()),
};
const keys = {
  ArrowLeft: clicks.back,
  ArrowRight: clicks.next,
  Home: () => stepTo(0),
  End: () => stepTo(steps.length),
  Escape: clicks.close,
};
for (const [id, action] of Object.entries(clicks)) byId(id).addEventListener("click", action);
byId("slider").addEventListener("input", (event) => stepTo(Number(event.target.value)));
addEventListener("keydown", (event) => {
  if (!(event.key in keys) || event.altKey || event.metaKey) return;
  event.preventDefault();
  keys[event.key]();
});

byId("slider").max = steps.length;
byId("notes").textContent = notes.join(" ");
show(0);
fit();
new ResizeObserver(() => (shown || userHasZoomed ? pan(0, 0) : fit())).observe(svg);
