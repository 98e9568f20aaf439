// The chart of one variable's terms, whose knots are dragged with a pointer or stepped with the arrow keys.
// A knot only enters numbers in its field, so both ways have the same checks.

import { inTurn } from "./api.js";
import { html } from "./dom.js";
import { Frame } from "./frame.js";
import { coloured, colourOf, drawLines } from "./lines.js";
import { exact, onGrid, widthOf } from "./numbers.js";

const HEIGHT = 190;
const DEGREE = { label: "degree", range: [-0.06, 1.08] };
const STEPS = { ArrowRight: 1, ArrowUp: 1, ArrowLeft: -1, ArrowDown: -1 };
const PLACES_IN_SPAN = 100; // at least, to which a dragged knot snaps
const SLACK = 1e-9; // of the span
const DEAD_ZONE = 2; // pixels, within which a press is a click and moves nothing

const clamped = (value, low, high) => Math.min(Math.max(value, low ?? -Infinity), high ?? Infinity);

class Knot {
  element = html("div", { class: "knot", role: "slider", tabindex: 0 });
  #entry;
  #row;
  #scales = null;
  #drag = null;

  constructor(row, entry) {
    this.#row = row;
    this.#entry = entry;
    this.element.addEventListener("keydown", (event) => {
      if (event.key === "Escape") row.numbers.takeBack();
      if (!(event.key in STEPS)) return;
      event.preventDefault();
      entry.step(STEPS[event.key] * Math.sign(entry.field.handle.factor), event);
      this.#finish();
    });
    this.element.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      this.element.setPointerCapture(event.pointerId);
      this.#drag = { gesture: crypto.randomUUID(), from: event.clientX, start: this.#position, hasMoved: false };
    });
    this.element.addEventListener("pointermove", (event) => this.#drag && this.#follow(event));
    this.element.addEventListener("lostpointercapture", () => {
      const hasMoved = this.#drag?.hasMoved;
      this.#drag = null;
      if (hasMoved) this.#finish();
    });
  }

  get #position() {
    const { value, handle } = this.#entry.field;
    return handle.origin + handle.factor * value;
  }

  /** `scales` has the chart's `span`, and `toX` and `toY` from values to pixels. */
  place(scales) {
    this.#scales = scales;
    const { value, label, scale, handle } = this.#entry.field;
    const [low, high] = scales.span;
    const slack = SLACK * widthOf(scales.span);
    const isInView = low - slack <= this.#position && this.#position <= high + slack;
    this.element.hidden = !isInView && document.activeElement !== this.element;
    this.element.title = `${this.#row.key}, ${label} = ${exact(value, scale)}`;
    const attributes = {
      label: `Knot ${label} of ${this.#row.key}`,
      valuenow: value,
      valuemin: Math.min(low, value),
      valuemax: Math.max(high, value),
    };
    for (const [name, own] of Object.entries(attributes)) this.element.setAttribute(`aria-${name}`, own);
    this.element.style.setProperty("--colour", colourOf(this.#row.place));
    this.element.style.top = `${scales.toY(handle.degree)}px`;
    if (!this.#drag?.hasMoved) this.#standAt(this.#position);
  }

  /** Where knots lie on each other, those of the row that is being edited are on top. */
  raise() {
    this.element.classList.toggle("active", this.#row.element.contains(document.activeElement));
  }

  #standAt(position) {
    this.element.style.left = `${this.#scales.toX(clamped(position, ...this.#scales.span))}px`;
  }

  #follow(event) {
    const drag = this.#drag;
    const { span, toX } = this.#scales;
    const { origin, factor, low, high } = this.#entry.field.handle;
    drag.hasMoved ||= Math.abs(event.clientX - drag.from) >= DEAD_ZONE;
    if (!drag.hasMoved) return;
    const position = clamped(
      drag.start + ((event.clientX - drag.from) * widthOf(span)) / (toX(span[1]) - toX(span[0])),
      ...span,
    );
    const grain = 10 ** Math.floor(Math.log10(widthOf(span) / PLACES_IN_SPAN));
    const value = clamped(Number(onGrid((position - origin) / factor, grain)), low, high);
    this.#standAt(origin + factor * value);
    if (String(value) !== this.#entry.input.value) this.#entry.enter(String(value), drag.gesture);
  }

  /** A knot that was refused goes back to the last place that was not. */
  #finish() {
    inTurn(() => {
      if (this.#entry.input.getAttribute("aria-invalid") === "true") this.#row.numbers.giveUp();
      this.place(this.#scales);
    });
  }
}

export class KnotChart {
  #frame = new Frame(HEIGHT);
  #layer = html("div");
  #knots = new Map();
  element = html("div", { class: "knots" }, this.#frame.element, this.#layer);

  constructor() {
    document.addEventListener("focusin", () => this.#knots.forEach((knot) => knot.raise()));
  }

  /** `rows` are those of the terms that may be edited. */
  show({ curves, span }, name, rows) {
    const pairs = rows.flatMap((row) =>
      row.numbers.entries.filter((entry) => entry.field.handle).map((entry) => [entry, row]),
    );
    const before = [...this.#knots.keys()];
    this.#knots = new Map(pairs.map(([entry, row]) => [entry, this.#knots.get(entry) ?? new Knot(row, entry)]));
    if (before.length !== pairs.length || pairs.some(([entry], place) => entry !== before[place])) {
      this.#layer.replaceChildren(...[...this.#knots.values()].map((knot) => knot.element));
    }
    this.element.hidden = curves.every((curve) => curve.x[0] === null);
    drawLines(this.#frame, {
      x: { label: name, range: span },
      y: DEGREE,
      lines: coloured(curves),
      hasLegend: false,
      onScaled: (toX, toY) => this.#knots.forEach((knot) => knot.place({ span, toX, toY })),
    });
  }
}
