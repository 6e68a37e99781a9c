// What both pages share: their data, the way numbers are written, and the controls.
"use strict";
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

function digits(number, count = 4) {
  const x = Number(number);
  if (!Number.isFinite(x)) return Number.isNaN(x) ? "NaN" : x > 0 ? "∞" : "−∞";
  const rounded = Number(x.toPrecision(count));
  const isPlain = rounded === 0 || (Math.abs(rounded) >= 1e-4 && Math.abs(rounded) < 1e6);
  return (isPlain ? String(rounded) : rounded.toExponential()).replace("e+", "e").replaceAll("-", "−");
}

const counted = (count, noun) => `${count < 1e9 ? count.toLocaleString("en") : digits(count, 2)} ${noun}${count === 1 ? "" : "s"}`;

// Children that are strings become text, never markup.
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}
const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const SVG = document.querySelector("svg").namespaceURI;
const shape = (tag, attributes = {}, ...children) => filled(document.createElementNS(SVG, tag), attributes, children);

// Moves between the positions 0 to `last` by buttons, slider and keys, and calls `show` with each.
class Player {
  constructor(show, milliseconds) {
    Object.assign(this, { show, milliseconds, position: 0, last: 0, timer: null });
    const keys = {
      ArrowLeft: () => this.jump(this.position - 1),
      ArrowRight: () => this.jump(this.position + 1),
      Home: () => this.jump(0),
      End: () => this.jump(this.last),
      " ": () => this.toggle(),
    };
    byId("back").addEventListener("click", keys.ArrowLeft);
    byId("next").addEventListener("click", keys.ArrowRight);
    byId("play").addEventListener("click", keys[" "]);
    byId("slider").addEventListener("input", (event) => this.jump(Number(event.target.value)));
    // After a click with the mouse, the space bar should play, and not press that button again.
    addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
    addEventListener("keydown", (event) => {
      const isTaken = event.target.matches("select") || (event.key === " " && event.target.matches("button, summary, [type=checkbox]"));
      if (!(event.key in keys) || isTaken || event.altKey || event.metaKey) return;
      event.preventDefault();
      keys[event.key]();
    });
  }

  load(last, position = 0) {
    byId("slider").max = this.last = last;
    this.jump(position);
  }

  go(position) {
    byId("slider").value = this.position = Math.max(0, Math.min(this.last, position));
    byId("back").disabled = this.position === 0;
    byId("next").disabled = this.position === this.last;
    if (this.position === this.last) this.pause();
    this.show(this.position);
  }

  jump(position) {
    this.pause();
    this.go(position);
  }

  pause() {
    clearInterval(this.timer);
    this.timer = null;
    byId("play").textContent = "Play";
  }

  toggle() {
    if (this.timer) return this.pause();
    this.timer = setInterval(() => this.go(this.position + 1), this.milliseconds);
    byId("play").textContent = "Pause";
    this.go(this.position === this.last ? 0 : this.position + 1);
  }
}
