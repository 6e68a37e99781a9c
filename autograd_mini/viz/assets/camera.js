// The view of the drawing: panning, zooming, and keeping a step's cards in sight.
const stage = byId("stage");
const READABLE = 0.85; // Pixels for each point of the drawing, whose text is 12 points high.
const LEGIBLE = 0.62;
const MARGIN = 8;

const camera = {
  x: 0, y: 0, scale: 1,
  chosenScale: null, // The last that the user zoomed to.

  attach(svg) {
    stage.replaceChildren(svg);
    svg.dataset.size ??= svg.getAttribute("viewBox").split(" ").slice(2).join(" ");
    this.svg = svg;
    this.fit();
  },

  aim(x, y, scale) {
    Object.assign(this, { x, y, scale: Math.max(0.02, Math.min(6, scale)) });
    const [w, h] = [stage.clientWidth / this.scale, stage.clientHeight / this.scale];
    this.svg.setAttribute("viewBox", `${x - w / 2} ${y - h / 2} ${w} ${h}`);
  },

  fitting() {
    const [width, height] = this.svg.dataset.size.split(" ").map(Number);
    return [width / 2, height / 2, Math.min(1.8, stage.clientWidth / width, stage.clientHeight / height)];
  },

  fit() {
    this.chosenScale = null;
    this.aim(...this.fitting());
  },

  centre(element, scale) {
    const [box, frame] = [element.getBoundingClientRect(), stage.getBoundingClientRect()];
    this.pan(frame.x + frame.width / 2 - box.x - box.width / 2, frame.y + frame.height / 2 - box.y - box.height / 2);
    const [width, height] = this.svg.dataset.size.split(" ").map(Number);
    const within = (at, size, room) => (size < room ? size / 2 : Math.max(room / 2, Math.min(size - room / 2, at)));
    this.aim(within(this.x, width, frame.width / scale), within(this.y, height, frame.height / scale), scale);
  },

  pan(right, down) {
    this.aim(this.x - right / this.scale, this.y - down / this.scale, this.scale);
  },

  zoom(factor, clientX, clientY) {
    const box = stage.getBoundingClientRect();
    const right = clientX === undefined ? 0 : clientX - box.left - box.width / 2;
    const down = clientY === undefined ? 0 : clientY - box.top - box.height / 2;
    this.pan(-right, -down);
    this.aim(this.x, this.y, this.scale * factor);
    this.pan(right, down);
    this.chosenScale = this.scale;
  },

  // Shows as many of the elements as stay legible, the first for certain. Returns the others.
  follow(elements) {
    this.pan(0, 0); // The stage may have changed its size.
    const around = (some) => {
      const boxes = some.map((each) => each.getBoundingClientRect());
      const [left, top] = ["left", "top"].map((side) => Math.min(...boxes.map((box) => box[side])));
      const [right, bottom] = ["right", "bottom"].map((side) => Math.max(...boxes.map((box) => box[side])));
      return { left, top, right, bottom };
    };
    const largestScale = (some) => {
      const { left, top, right, bottom } = around(some);
      const [width, height] = [stage.clientWidth - 2 * MARGIN, stage.clientHeight - 2 * MARGIN];
      return this.scale * Math.min(width / (right - left), height / (bottom - top));
    };
    const kept = [];
    for (const each of elements) if (!kept.length || largestScale([...kept, each]) >= LEGIBLE) kept.push(each);
    const whole = this.fitting();
    const wanted = Math.max(LEGIBLE, this.chosenScale ?? (whole[2] >= READABLE ? whole[2] : 1));
    if (wanted === whole[2]) this.aim(...whole);
    else this.aim(this.x, this.y, Math.min(wanted, Math.max(largestScale(kept), LEGIBLE / 2)));
    const [box, frame] = [around(kept), stage.getBoundingClientRect()];
    const shift = (low, high, from, to) => Math.max(0, from + MARGIN - low) || Math.min(0, to - MARGIN - high);
    this.pan(shift(box.left, box.right, frame.left, frame.right), shift(box.top, box.bottom, frame.top, frame.bottom));
    return elements.filter((each) => !kept.includes(each));
  },
};

const pointers = new Map();
let travelled = 0; // Since the last press, so that a drag is not taken for a click.
stage.addEventListener("pointerdown", (event) => {
  pointers.set(event.pointerId, event);
  travelled = 0;
});
addEventListener("pointermove", (event) => {
  const before = pointers.get(event.pointerId);
  if (!before) return;
  const other = [...pointers.values()].find((each) => each !== before);
  const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
  travelled += apart(event, before);
  if (other) camera.zoom(apart(event, other) / (apart(before, other) || 1), other.clientX, other.clientY);
  else camera.pan(event.clientX - before.clientX, event.clientY - before.clientY);
  pointers.set(event.pointerId, event);
});
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, (event) => pointers.delete(event.pointerId));
stage.addEventListener("wheel", (event) => {
  // In a notebook, a plain wheel belongs to the notebook.
  if (window.parent !== window && !event.ctrlKey) return;
  event.preventDefault();
  camera.zoom(Math.exp(-event.deltaY / 400), event.clientX, event.clientY);
}, { passive: false });
byId("zoom-in").addEventListener("click", () => camera.zoom(1.3));
byId("zoom-out").addEventListener("click", () => camera.zoom(1 / 1.3));
byId("fit").addEventListener("click", () => camera.fit());
