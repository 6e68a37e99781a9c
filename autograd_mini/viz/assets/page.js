// The step-through page: which scene is open, which step is shown, and which card is chosen.
const drawings = [stage.querySelector("svg"), ...[...document.querySelectorAll("template")].map((each) => each.content.firstElementChild)];
const player = new Player(show, 1100);
const OVERVIEW = 0.45; // The least scale at which a lit path can be made out.
const PANELS = ["legend", "report"];
let scene = null;
let chosen = null; // { card, cell }

// In a notebook, the browser's history belongs to the notebook.
function open(number) {
  if (window.parent === window) history.pushState({ scene: number }, "");
  enter(number);
}

function enter(number) {
  scene = data.scenes[number];
  if (!scene.svg) prepare(scene, document.adoptNode(drawings[number]));
  showCards(scene, scene.position); // Before the browser has to lay it out.
  camera.attach(scene.svg);
  const path = [];
  for (let each = number; each !== null; each = data.scenes[each].parent) {
    path.unshift(each ? "›" : "", button(each === number ? { disabled: "" } : {}, () => open(each), data.scenes[each].title));
  }
  byId("path").replaceChildren(...(number ? path : []));
  byId("path").scrollLeft = byId("path").scrollWidth;
  byId("notes").textContent = scene.notes.join(" ");
  byId("explanations").replaceChildren(...[data.grad, ...scene.explanations].map((text) => html("li", {}, text)));
  choose(null);
  player.load(scene.steps.length, scene.position);
}

function show(count) {
  const step = scene.steps[count - 1];
  scene.position = count;
  showCards(scene, count);
  const canOpen = scene.cards.some((card) => card.opens) ? " Double-click a card marked “opens” to look inside it." : "";
  byId("phase").textContent = step ? `${step.phase}, step ${count} of ${scene.steps.length}.` : `${scene.steps.length} steps.`;
  byId("line").textContent = step?.line ?? `Press Next or →. Click a card to see where its gradient comes from.${canOpen}`;
  byId("line").scrollTop = 0;
  markLater();
  frame(step ? cardsOf(scene, step) : []);
}

function markLater() {
  for (const item of document.querySelectorAll("#steps li")) item.classList.toggle("later", item.dataset.step > scene.position);
}

// Brings cards into view. Those that cannot be shown legibly as well are listed under the stage.
let framed = [];
function frame(cards, isNew = false) {
  const beyond = byId("beyond");
  framed = cards;
  beyond.hidden = true;
  if (!cards.length) {
    if (camera.chosenScale && !isNew) return camera.pan(0, 0);
    camera.fit();
    if (camera.scale >= LEGIBLE || chosen) return;
    // The whole is too small to read, so start at a card that is worth a look.
    const opening = scene.cards.filter((card) => card.opens).sort((a, b) => a.opens - b.opens);
    return camera.centre((opening[0] ?? scene.cards.at(-1)).element, READABLE);
  }
  const follow = () => {
    const outside = camera.follow(cards.map((card) => card.element));
    const keys = cards.filter((card) => outside.includes(card.element)).map((card) => {
      const gradient = card.gradientText.textContent;
      return html("span", { class: "key", "data-card": card.element.id }, `${card.name} = ${card.valueText.textContent}${gradient === "…" ? "" : `, grad ${gradient}`}`);
    });
    beyond.replaceChildren("Out of view: ", ...keys.flatMap((key) => [key, " "]));
    beyond.hidden = !keys.length;
  };
  follow();
  if (!beyond.hidden) follow(); // The list took some of the stage's room.
}

// Lights the given uses and their cards, and dims the rest.
function trace(uses) {
  const cards = new Set(uses ? [chosen.card, ...uses.map((use) => use.user)] : []);
  const arrows = new Set(uses?.map((use) => use.arrow));
  scene.svg.classList.toggle("tracing", Boolean(uses));
  scene.cards.forEach((card, i) => card.element.classList.toggle("traced", cards.has(i)));
  for (const edge of scene.edges) edge.classList.toggle("traced", arrows.has(edge.id));
}

function choose(choice) {
  chosen = choice;
  byId("contributions").hidden = !choice;
  if (choice) showPanel(null);
  for (const each of scene.svg.querySelectorAll(".chosen")) each.classList.remove("chosen");
  trace(choice && usesAbove(scene.cards, choice.card));
  if (!choice) return;
  const card = scene.cards[choice.card];
  card.element.classList.add("chosen");
  for (const cell of card.element.querySelectorAll(`[data-cell="${choice.cell}"]`)) cell.classList.add("chosen");
  byId("why").replaceChildren(...why(card, choice));
  byId("contributions").scrollTop = 0;
  markLater();
  // A small graph shows all of the paths at once. A heat map stays large, for the next click.
  frame(!card.map && camera.fitting()[2] >= OVERVIEW ? [] : [card], true);
}

function why(card, { card: number, cell }) {
  if (card.isData) return [html("h2", {}, `${card.name} is data, so no gradient is computed for it`)];
  const last = scene.steps.findLastIndex((step) => step.phase === "Backward pass" && step.cards[0] === number);
  const jump = (use, path) => {
    trace(path && use.arrow ? path : usesAbove(scene.cards, number));
    player.jump(use.step);
  };
  const paths = card.gradient === null ? [] : pathList(scene.cards, number, jump);
  const index = cell === undefined ? (paths.length && !card.isShare ? null : card.node) : card.map.nodes[cell];
  const node = index === null || index === trail.length - 1 ? null : trail[index];
  const [text, part] = [scene.steps[last]?.text ?? "0", `this part${scene.row && `, in ${scene.row},`}`];
  const subject = card.isShare ? `The share that ${part} gives ${card.name}` : `The gradient of ${card.name}`;
  const own = text.includes(" to ") ? `${subject.replace(/share|gradient/, "$&s")} range from ${text}` : `${subject} comes to ${text}`;
  const parts = [html("h2", {}, node ? `The gradient of ${node.name} comes to ${digits(node.gradient)}` : own)];
  if (node && card.isShare) {
    const share = cell === undefined ? card.gradient : scene.steps[last]?.cells[cell] ?? 0;
    parts.push(html("p", { id: "share" }, `That is over the whole graph. Of it, ${part} gives ${digits(share)}.`));
  }
  if (card.opens) parts.push(button({ id: "open" }, () => open(card.opens), "Open this card"));
  else if (card.isFolded) parts.push(html("p", {}, "The page had no room left for the inside of this card. Open one like it that is marked “opens”, or explain a smaller graph."));
  if (card.map) parts.push(picker(card, number, cell));
  if (cell !== undefined && !node) {
    const numbers = [card.map.values[cell], scene.steps[last].cells[cell]].map((x) => digits(Number(x)));
    parts.push(html("p", { id: "element" }, `${card.map.names[cell]} is ${numbers[0]}, and its ${card.isShare ? "share" : "gradient"} is ${numbers[1]}.`));
  }
  parts.push(...card.remarks.map((remark) => html("p", { class: "remark" }, remark)));
  if (!node) return [...parts, ...paths, ...stepList(scene, number, jump)];
  if (data.lr && card.map && card.isTrained) parts.push(updateLine(node, Number(card.map.values[cell])));
  const cut = html("p", { id: "cut" }, "This graph is large, so only the largest contributions are listed, and no paths.");
  return [...parts, ...useList(node), ...(data.trail.isWhole ? pathList(trail, index, null) : [cut])];
}

// Cells are small for a finger and out of a keyboard's reach, so they are in a list too.
function picker(card, number, cell) {
  const options = card.map.names.flatMap((name, i) => (name === null ? [] : [html("option", { value: i }, name)]));
  const select = html("select", { id: "picker", "aria-label": "One of its numbers" }, html("option", { value: "" }, `All of ${card.name}`), ...options);
  select.value = cell ?? "";
  select.addEventListener("change", () => {
    choose({ card: number, cell: select.value === "" ? undefined : Number(select.value) });
    byId("picker").focus();
  });
  return select;
}

function cardAt(event) {
  const card = scene.cards.findIndex((each) => each.element.contains(event.target));
  return card < 0 ? null : { card, cell: cellAt(scene.cards[card], event) };
}

function showPanel(name) {
  if (name) choose(null);
  for (const each of PANELS) byId(each).hidden = each !== name;
}

// The first click of two opens the panel, so the second may land on that, or on another card.
let clicked = null;
addEventListener("click", (event) => {
  if (event.detail === 2 && clicked?.opens) {
    event.stopPropagation();
    open(clicked.opens);
  }
  clicked = null;
}, true);
stage.addEventListener("click", (event) => {
  if (travelled >= 6 || event.detail > 1) return;
  choose(cardAt(event));
  clicked = chosen && scene.cards[chosen.card];
});
addEventListener("popstate", (event) => enter(event.state?.scene ?? 0));
stage.addEventListener("keydown", (event) => event.key === "Enter" && choose(cardAt(event)));
stage.addEventListener("focusin", (event) => event.target.matches(".node:focus-visible") && frame([scene.cards[cardAt(event).card]]));
stage.addEventListener("pointerover", (event) => {
  const found = cardAt(event);
  stage.title = scene.cards[found?.card]?.map?.names[found.cell] ?? "";
});
byId("close").addEventListener("click", () => choose(null));
for (const name of PANELS) {
  byId(`close-${name}`).addEventListener("click", () => showPanel(null));
  byId(`show-${name}`).addEventListener("click", () => showPanel(byId(name).hidden ? name : null));
}
addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return;
  if (chosen || PANELS.some((name) => !byId(name).hidden)) (choose(null), showPanel(null));
  else if (scene.parent !== null) open(scene.parent);
});

enter(0);
if (data.report) {
  byId("report").querySelector("pre").textContent = data.report;
  byId("show-report").hidden = false;
  showPanel("report");
  player.jump(player.last);
}
new ResizeObserver(() => frame(framed)).observe(byId("view"));
