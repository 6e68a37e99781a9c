// Writes the engine's numbers into the cards that Graphviz laid out.
const WIDE_CELL = 30; // Points; one as wide as this has room for its number.
const MOST_BOXES = 280; // A larger heat map is one image, since a browser is slow on thousands of boxes.

function prepare(scene, svg) {
  scene.svg = svg;
  scene.position = 0;
  scene.edges = [...svg.querySelectorAll(".edge")];
  for (const edge of scene.edges) edge.prepend(shape("path", { class: "halo", fill: "none", d: edge.querySelector("path").getAttribute("d") }));
  scene.cards.forEach((card, i) => {
    card.element = filled(svg.querySelector(`#card-${i}`), { tabindex: 0, role: "button", "aria-label": card.name }, []);
    card.element.querySelector("path, polygon").classList.add("face");
    const texts = [...card.element.querySelectorAll("text")];
    [card.valueText, card.gradientText] = [texts.at(-3), texts.at(-1)];
    card.gradientText.removeAttribute("fill"); // That is the colour of its final sign.
    if (card.map) [card.valueCells, card.gradientCells] = [...card.element.querySelectorAll('[fill="#010203"]')].map((room) => cellsIn(room, card));
    card.uses = [];
  });
  for (const card of scene.cards.filter((each) => each.opens)) card.element.append(badge(card.element.querySelector(".face")));
  const firstSteps = new Map(scene.steps.flatMap((each, i) => (each.phase === "Backward pass" ? [[each.arrows[0], i + 1]] : [])).reverse());
  scene.cards.forEach((card, user) => card.arrows.forEach(([source, slope, isLive], j) => {
    const arrow = `arrow-${user}-${j}`;
    const step = firstSteps.get(arrow);
    if (isLive) scene.cards[source].uses.push({ user, slope: slope === null ? null : Number(slope), arrow, step });
  }));
}

function badge(outline) {
  const numbers = (outline.getAttribute("d") ?? outline.getAttribute("points")).match(/-?[\d.]+/g).map(Number);
  const [right, top] = [Math.max(...numbers.filter((_, i) => i % 2 === 0)), Math.min(...numbers.filter((_, i) => i % 2))];
  return shape("g", { class: "badge", transform: `translate(${right - 18} ${top - 2})` },
    shape("rect", { x: -20, y: -8, width: 40, height: 14, rx: 7 }), shape("text", { y: 2.5 }, "opens"));
}

function cellsIn(room, card) {
  const corners = Array.from({ length: room.points.numberOfItems }, (_, i) => room.points.getItem(i));
  const [xs, ys] = [corners.map((corner) => corner.x), corners.map((corner) => corner.y)];
  const [left, top] = [Math.min(...xs), Math.min(...ys)];
  const { width: across, names } = card.map;
  const [width, height] = [(Math.max(...xs) - left) / across, (Math.max(...ys) - top) / (names.length / across)];
  const group = card.element.appendChild(shape("g", { class: "cells" }));
  if (names.length > MOST_BOXES) {
    const size = { x: left, y: top, width: width * across, height: (height * names.length) / across };
    const image = group.appendChild(shape("image", { ...size, preserveAspectRatio: "none" }));
    return { image, across, names };
  }
  return names.map((name, i) => {
    if (name === null) return null;
    const [x, y] = [left + (i % across) * width, top + Math.floor(i / across) * height];
    const box = shape("rect", { class: "cell", x, y, width, height, "data-cell": i });
    const text = width >= WIDE_CELL ? shape("text", { x: x + width / 2, y: y + height / 2 + 3 }) : null;
    group.append(box, text ?? "");
    return { box, text };
  });
}

function paint(cells, numbers) {
  if (cells.painted === numbers) return;
  cells.painted = numbers;
  const peak = Math.max(0, ...(numbers ?? []).map((x) => Math.abs(x)).filter(Number.isFinite)) || 1;
  if (cells.image) return paintImage(cells, numbers, peak);
  cells.forEach((cell, i) => {
    if (!cell) return;
    const x = Number(numbers?.[i] ?? 0);
    cell.box.style.fill = !Number.isFinite(x) ? "var(--red)" : x > 0 ? "var(--blue)" : "var(--amber)";
    cell.box.style.fillOpacity = Number.isFinite(x) ? Math.sqrt(Math.abs(x) / peak) * (cell.text ? 0.5 : 1) : 1;
    if (cell.text) cell.text.style.fill = Number.isFinite(x) ? "" : "var(--paper)";
    if (cell.text) cell.text.textContent = numbers ? digits(x, 2) : "";
  });
}

function paintImage({ image, across, names }, numbers, peak) {
  const canvas = html("canvas", { width: across, height: names.length / across });
  const [pen, style] = [canvas.getContext("2d"), getComputedStyle(document.body)];
  const [red, blue, amber] = ["--red", "--blue", "--amber"].map((name) => style.getPropertyValue(name));
  (numbers ?? []).map(Number).forEach((x, i) => {
    pen.fillStyle = !Number.isFinite(x) ? red : x > 0 ? blue : amber;
    pen.globalAlpha = Number.isFinite(x) ? Math.sqrt(Math.abs(x) / peak) : 1;
    pen.fillRect(i % across, Math.floor(i / across), 1, 1);
  });
  image.setAttribute("href", canvas.toDataURL());
}

// The cell of a heat map that an event is at, if any.
function cellAt(card, { target, clientX, clientY }) {
  if (!target.matches("image")) return target.dataset.cell && Number(target.dataset.cell);
  const [box, { width, names }] = [target.getBoundingClientRect(), card.map];
  const cell = Math.floor(((clientY - box.top) / box.height) * (names.length / width)) * width + Math.floor(((clientX - box.left) / box.width) * width);
  return names[cell] ? cell : undefined;
}

// The scene as it stands after `count` steps.
function showCards(scene, count) {
  const taken = scene.steps.slice(0, count);
  const step = taken.at(-1);
  const computed = new Set(taken.flatMap((each) => each.cards));
  const latest = (phase) => new Map(taken.filter((each) => each.phase === phase).map((each) => [each.cards[0], each]));
  const [gradients, updates] = [latest("Backward pass"), latest("Update")];
  const used = step ? cardsOf(scene, step) : [];
  scene.cards.forEach((card, i) => {
    const { text = card.isData ? "none" : "…", exact = "", cells = null } = gradients.get(i) ?? {};
    const sign = /^(0|…|none)$| to |NaN/.test(text) ? "unsigned" : text[0] === "−" ? "negative" : "positive";
    card.valueText.textContent = updates.has(i) ? `${updates.get(i).text} (new)` : computed.has(i) ? card.value : "…";
    card.valueText.style.fontSize = updates.has(i) ? "9px" : ""; // The longer text must fit the card.
    card.gradientText.textContent = text;
    card.gradientText.setAttribute("class", `gradient ${sign}`);
    card.element.dataset.gradient = exact;
    card.element.classList.toggle("waiting", count > 0 && !computed.has(i));
    card.element.classList.toggle("lit", step?.cards.includes(i) ?? false);
    card.element.classList.toggle("used", used.includes(card));
    if (!card.map) return;
    paint(card.valueCells, updates.get(i)?.cells ?? card.map.values);
    if (!card.isData) paint(card.gradientCells, cells);
  });
  const passed = new Set(taken.filter((each) => each.phase === "Backward pass").flatMap((each) => each.arrows));
  for (const edge of scene.edges) {
    edge.classList.toggle("waiting", !passed.has(edge.id));
    edge.classList.toggle("lit", step?.arrows.includes(edge.id) ?? false);
  }
}

// The cards that a step lights, and then those at the other ends of its arrows.
function cardsOf(scene, step) {
  const ends = step.arrows.flatMap((id) => {
    const [user, j] = id.split("-").slice(1).map(Number);
    return [user, scene.cards[user].arrows[j][0]];
  });
  return [...new Set([...step.cards, ...ends])].map((i) => scene.cards[i]);
}
