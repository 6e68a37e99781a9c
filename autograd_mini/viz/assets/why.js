// "Why this gradient?": the paths from the result to a card, and the contributions that add up.
// A graph here is a list of { name, gradient, uses: [{ user, slope }] }, inputs first.
const MOST_PATHS = 12;
const LONGEST_PATH = 40;
const MOST_USES = 200;

// The single nodes behind the folded cards.
const trail = data.trail?.nodes.map(([name, gradient, place, count, blocked, ...flat]) => {
  const slopes = new Map(); // x·x uses x twice, which would make every path through it come twice.
  for (let i = 0; i < flat.length; i += 2) {
    slopes.set(flat[i], Array.isArray(flat[i + 1]) ? flat[i + 1] : (slopes.get(flat[i]) ?? 0) + Number(flat[i + 1]));
  }
  // A node of arrays has no one slope, so it gives its share instead.
  const uses = [...slopes].map(([user, x]) => (Array.isArray(x) ? { user, slope: null, share: Number(x[0]) } : { user, slope: x }));
  return { name, gradient: Number(gradient), place: data.trail.places[place], count: count - flat.length / 2 + uses.length, blocked, uses };
});

const bracketed = (name) => (/[-+−*/·<>=≤≥≠ ]/.test(name) ? `(${name})` : name);
const derivative = (name) => `∂${data.root}/∂${bracketed(name)}`;
const factor = (x, count) => (x < 0 ? `(${digits(x, count)})` : digits(x, count));
// Where parts cancel, they need more digits to add up as they are printed.
function digitsNeeded(parts, whole, most) {
  const lost = Math.floor(Math.log10(parts.reduce((sum, x) => sum + Math.abs(x), 0) / Math.abs(whole)));
  return lost > 0 && Number.isFinite(lost) ? Math.min(most, 4 + lost) : 4;
}
const size = (x) => (Number.isNaN(x) ? Infinity : Math.abs(x));

// Every use on the way from a node up to the result.
function usesAbove(graph, start) {
  const found = new Set([start]);
  for (const node of found) for (const use of graph[node].uses) found.add(use.user);
  return [...found].flatMap((node) => graph[node].uses);
}

// How many paths there are, and the strongest of them, each as its uses from the result down.
function pathsTo(graph, start) {
  const arriving = new Map([[start, { count: 1, best: [{ product: 1, length: 0 }] }]]);
  for (let node = start; node < graph.length; node++) {
    const here = arriving.get(node);
    if (!here) continue;
    here.best = here.best.sort((a, b) => size(b.product) - size(a.product) || 0).slice(0, MOST_PATHS);
    for (const use of graph[node].uses) {
      if (use.slope === null || use.user <= node) return null;
      if (!arriving.has(use.user)) arriving.set(use.user, { count: 0, best: [] });
      const there = arriving.get(use.user);
      there.count += here.count;
      there.best.push(...here.best.map((rest) => ({ product: rest.product * use.slope, length: rest.length + 1, use, rest })));
    }
  }
  const { count = 0, best = [] } = arriving.get(graph.length - 1) ?? {};
  if (!count || best.some((path) => path.length > LONGEST_PATH || !path.length)) return null;
  const unrolled = (path) => (path.use ? [path.use, ...unrolled(path.rest)] : []);
  return { count, best: best.map((path) => ({ product: path.product, uses: unrolled(path) })) };
}

function button(attributes, action, ...children) {
  const element = html("button", attributes, ...children);
  element.addEventListener("click", action);
  return element;
}

// `jump(use, path)` goes to the step of a use; `path` is given if the whole line was clicked.
// The nodes inside folded cards have no steps of their own, so for them there is no `jump`.
function pathList(graph, start, jump) {
  const paths = pathsTo(graph, start);
  if (!paths) return [];
  const count = digitsNeeded(paths.best.map((path) => path.product), graph[start].gradient, jump ? 16 : 9);
  const link = (name, use, uses, text) => (jump && use.step ? button({ class: name }, () => jump(use, uses), text) : html("span", { class: name }, text));
  const items = paths.best.map(({ product, uses }) => {
    const names = [...uses.map((use) => graph[use.user].name), graph[start].name];
    const factors = uses.flatMap((use) => [" × ", link("factor", use, uses, factor(use.slope, count))]);
    const route = link("route", uses.at(-1), uses, names.join(" → "));
    return html("li", {}, route, html("div", {}, ...factors.slice(1), " = ", html("b", {}, digits(product, count))));
  });
  const left = paths.count - items.length;
  const rest = graph[start].gradient - paths.best.reduce((sum, path) => sum + path.product, 0);
  const total = `${paths.count > 1 ? "Together: " : ""}${derivative(graph[start].name)} = ${digits(graph[start].gradient)}`;
  return [
    html("h3", {}, `${counted(paths.count, "path")}: multiply the slopes along ${paths.count > 1 ? "each, then add" : "it"}`),
    html("ol", { id: "paths" }, ...items),
    html("p", {}, left > 0 ? `The other ${counted(left, "path")}: ${digits(rest, count)}. ${total}` : total),
  ];
}

// A single node's contributions, such as one from each row, as bars and as arithmetic.
function useList(node) {
  const parts = node.uses.map((use) => ({ use, user: trail[use.user], amount: use.share ?? trail[use.user].gradient * use.slope }));
  const peak = Math.max(0, ...parts.map((part) => Math.abs(part.amount)).filter(Number.isFinite)) || 1;
  const shown = parts.slice(0, MOST_USES);
  const bars = shown.map(({ amount }, x) => {
    const height = Number.isFinite(amount) ? Math.abs(amount) / peak : 1;
    return shape("rect", { x, width: 0.8, y: amount > 0 ? -height : 0, height, fill: amount > 0 ? "var(--blue)" : "var(--amber)" });
  });
  const count = digitsNeeded(parts.map((part) => part.amount), node.gradient, 9);
  let sum = 0;
  const items = shown.map(({ use, user, amount }, i) => {
    const makes = (sum += amount, i ? `, which makes ${digits(sum, count)}` : "");
    const how = use.slope === null ? `Through ${user.name}:` : `${derivative(user.name)} × slope = ${digits(user.gradient, count)} × ${factor(use.slope, count)} =`;
    const line = `${how} ${digits(amount, count)}${makes}`;
    return html("li", {}, user.place ? `${user.place}: ${line}` : line);
  });
  const left = node.count - shown.length;
  const others = left ? `The other ${counted(left, "use")}: ${digits(node.gradient - sum, count)}.` : "";
  const blocked = `No gradient comes from ${node.blocked.toLocaleString("en")} of them: a ReLU on the way is off, or a branch was not taken.`;
  const list = [html("summary", {}, "Each contribution"), html("ol", { id: "uses" }, ...items), html("p", {}, others)];
  return [
    html("h3", {}, `It is used ${counted(node.count + node.blocked, "time")}, and each use adds to its gradient`),
    node.blocked ? html("p", {}, blocked) : "",
    bars.length > 1 ? shape("svg", { id: "bars", viewBox: `0 -1 ${Math.max(16, bars.length)} 2`, preserveAspectRatio: "none" }, ...bars) : "",
    node.count ? html("details", node.count <= 16 || !data.trail.isWhole ? { open: "" } : {}, ...list) : "",
  ];
}

// The steps in which a card gets its gradient or its update.
function stepList(scene, card, jump) {
  const items = scene.steps.flatMap((step, i) => {
    const isOwn = step.phase !== "Forward pass" && step.cards[0] === card;
    return isOwn ? [html("li", { "data-step": i + 1 }, button({}, () => jump({ step: i + 1 }), step.line))] : [];
  });
  return [html("h3", {}, "Its steps"), html("ol", { id: "steps" }, ...items)];
}

function updateLine(node, value) {
  const [name, move] = [bracketed(node.name), data.lr * node.gradient];
  const numbers = `${digits(value, 5)} − ${digits(data.lr)} × ${factor(node.gradient)} = ${digits(value - move, 5)}`;
  return html("p", {}, `${name} ← ${name} − η·${derivative(node.name)} = ${numbers}`);
}
