// The rule viewer: the inputs, the rules that fire, and what they conclude.

import { coalesced, report, sleep } from "./api.js";
import { byId, complain, html, newComplaint, reconciled } from "./dom.js";
import { Frame, extent } from "./frame.js";
import { STYLES, coloured, drawLines } from "./lines.js";
import { rounded, widthOf } from "./numbers.js";
import { Surface } from "./surface.js";

const HEIGHTS = { sets: 105, output: 140 };
const SLIDER_STEPS = 200;
const DEGREE = { label: "degree", range: [-0.03, 1.05] };
const CONCLUDED = "#39455a";
const DIGITS = 6;
const LEAST_STRENGTH = 0.001; // that is shown as a number
const SLOW_SURFACE = 0.025; // seconds. One that takes longer is drawn roughly first,
const PAUSE = 250; // and finely after so many ms without a change.

const spanOf = (variable) => (byId("zoom").checked ? variable.close_span : variable.range);
const strengthText = (strength) =>
  strength > 0 && strength < LEAST_STRENGTH ? `<${LEAST_STRENGTH}` : rounded(strength, 3);

const noteOn = (drawn, { terms }) =>
  drawn.length < terms.length ? `${drawn.length} of ${terms.length} terms: those of the strongest rules` : "";

/** One input's slider, field and sets. Until the user moves it, it stands in the middle. */
class InputRow {
  #label = html("label");
  #slider = html("input", { type: "range" });
  #complaint = newComplaint();
  #box = html("input", { "aria-describedby": this.#complaint.id, autocomplete: "off" });
  #outside = html("p", { class: "note", role: "status" });
  #frame = new Frame(HEIGHTS.sets);
  #chosen = null;
  #variable;
  #onMove;
  element = html(
    "div",
    {},
    html("div", { class: "input" }, this.#label, this.#slider, this.#box),
    this.#complaint,
    this.#outside,
    this.#frame.element,
  );

  constructor(onMove) {
    this.#onMove = onMove;
    this.#slider.id = `slider-of-${this.#complaint.id}`;
    this.#label.htmlFor = this.#slider.id;
    this.#slider.addEventListener("input", () => this.pick(Number(this.#slider.value)));
    this.#box.addEventListener("change", () => {
      const value = this.#box.value.trim() === "" ? NaN : Number(this.#box.value);
      if (Number.isFinite(value)) this.#move(value);
      else complain(this.#box, this.#complaint, "Not changed: give a finite number such as -1.5 or 2e-3.");
    });
  }

  get value() {
    const [low, high] = this.#variable.close_span;
    return this.#chosen ?? this.#short((low + high) / 2);
  }

  /** Move it to a place that was pointed at. */
  pick(value) {
    this.#move(this.#short(value));
  }

  fit(variable) {
    const before = this.#variable && this.value;
    this.#variable = variable;
    const [min, max] = spanOf(variable);
    this.#label.textContent = variable.name;
    this.#box.setAttribute("aria-label", `Value of ${variable.name}`);
    Object.assign(this.#slider, { min, max, step: (max - min) / SLIDER_STEPS, value: this.value });
    if (this.value !== before) this.#box.value = this.value;
  }

  show(sets, value, isClamped) {
    const { name, range } = this.#variable;
    const [low, high] = range.map((end) => rounded(end, DIGITS));
    const effect = isClamped ? `held at ${value < range[0] ? low : high}` : "used as it is";
    this.#outside.textContent =
      value < range[0] || value > range[1] ? `${name} is outside its range, ${low} to ${high}, and is ${effect}.` : "";
    this.#frame.element.hidden = !sets.length;
    drawLines(this.#frame, {
      x: { label: name, range: spanOf(this.#variable), isNamedAbove: true },
      y: DEGREE,
      lines: coloured(sets),
      note: noteOn(sets, this.#variable),
      marks: [{ at: value, ...STYLES.reference }],
      onPick: (x) => this.pick(x),
    });
  }

  /** Rounding must not carry an end of the range beyond it. */
  #short(value) {
    const [low, high] = this.#variable.range;
    const near = Number(rounded(value, DIGITS, widthOf(this.#variable.close_span)));
    return Math.min(Math.max(Number.isFinite(near) ? near : value, low), high);
  }

  #move(value) {
    this.#chosen = value;
    this.#box.value = value;
    this.#slider.value = value;
    complain(this.#box, this.#complaint, "");
    this.#onMove();
  }
}

class OutputRow {
  #value = html("p", { class: "output" });
  #frame = new Frame(HEIGHTS.output);
  element = html("div", {}, this.#value, this.#frame.element);

  /** Gives its value in a few words. */
  show(output, variable, hasOriginal) {
    const { name, value, original, fired, fallback, centroid, concluded } = output;
    const text = (own) => (own === null ? "no value" : rounded(own, DIGITS, widthOf(output.range)));
    const equation = `${name} = ${value === null && !fired ? fallback.words : text(value)}`;
    const hasChanged = hasOriginal && text(original) !== text(value);
    this.#value.replaceChildren(html("b", {}, equation));
    if (!fired) this.#value.append(value === null ? ", as no rule fires" : `, ${fallback.words}, as no rule fires`);
    else if (centroid) this.#value.append(`, the middle of ${centroid.map(text).join(" to ")}`);
    if (hasChanged) this.#value.append(` (original: ${text(original)})`);
    drawLines(this.#frame, {
      x: {
        label: name,
        range: extent([...output.range, value, ...[concluded, ...output.sets].flatMap((curve) => curve.x)], 0.01),
        isNamedAbove: true,
      },
      y: { label: concluded.stems ? "strength" : DEGREE.label, range: extent([0, 1, ...concluded.y], 0.04) },
      lines: [...coloured(output.sets, "faint"), { ...concluded, colour: CONCLUDED, isFilled: true }],
      note: noteOn(output.sets, variable),
      marks: [...(hasChanged ? [{ at: original, ...STYLES.original }] : []), { at: value, ...STYLES.reference }],
    });
    return html("span", {}, html("b", {}, equation), fired ? "" : " (no rule fires)");
  }
}

function showFired({ fired, n_fired: count, strengths }) {
  const shown = fired.length < count ? `; the ${fired.length} strongest` : "";
  byId("n-fired").textContent = `Rules that fire: ${count} of ${strengths.length}${shown}`;
  const items = fired.map(({ number, sentence, formulas, strength, lower }) =>
    html(
      "li",
      {},
      html("meter", { value: strength, "aria-hidden": true }),
      html("span", {}, (lower === null ? [strength] : [lower, strength]).map(strengthText).join(" to ")),
      html("span", {}, `${number}. ${sentence}`, ...(formulas ? [html("small", {}, formulas)] : [])),
    ),
  );
  byId("fired").replaceChildren(...items);
}

export class InferenceViewer {
  #model;
  #onStrengths;
  #inputs = [];
  #outputs = [];
  #refresh = coalesced(() => this.#draw());
  #surface = new Surface(this.#refresh, (place, value) => this.#inputs[place].pick(value));
  #isSlow = false;
  #nDrawn = 0;

  /** `onStrengths(strengths)` is told how strongly each rule fires. */
  constructor(model, onStrengths) {
    this.#model = model;
    this.#onStrengths = onStrengths;
    byId("inference").hidden = false;
  }

  show({ system }) {
    const namesOf = (variables) => variables.map((variable) => variable.name);
    this.#inputs = reconciled(byId("inputs"), this.#inputs, namesOf(system.inputs), () => new InputRow(this.#refresh));
    this.#outputs = reconciled(byId("outputs"), this.#outputs, namesOf(system.outputs), () => new OutputRow());
    this.#inputs.forEach((row, place) => row.fit(system.inputs[place]));
    this.#surface.fit(system);
    byId("zoom-option").hidden = system.inputs.every((input) => String(input.close_span) === String(input.range));
    return this.#draw();
  }

  async #draw() {
    const { system } = this.#model;
    const point = this.#inputs.map((row) => row.value);
    const viewpoint = { point, ...this.#surface.axes, is_zoomed: byId("zoom").checked, is_rough: this.#isSlow };
    const drawing = ++this.#nDrawn;
    const view = await this.#model.ask("rules", { viewpoint });
    const isClamped = system.settings.some(({ name, value }) => name === "outside" && value === "clamp");
    this.#inputs.forEach((row, place) => row.show(view.sets[place], point[place], isClamped));
    const values = this.#outputs.map((row, place) =>
      row.show(view.outputs[place], system.outputs[place], view.has_original),
    );
    const outside = system.inputs.filter(({ range }, place) => point[place] < range[0] || point[place] > range[1]);
    byId("readout-outputs").replaceChildren(
      ...values,
      ...outside.map(({ name }) => html("span", { class: "chip" }, `${name} is out of range`)),
    );
    showFired(view);
    this.#onStrengths(view.strengths);
    this.#showSurface(view, viewpoint, system);
    if (viewpoint.is_rough) this.#refine(drawing, viewpoint, system).catch(report);
  }

  #showSurface(view, viewpoint, system) {
    this.#isSlow = view.surface.seconds > SLOW_SURFACE;
    this.#surface.show(
      view,
      viewpoint,
      system.inputs.map((variable) => ({ label: variable.name, range: spanOf(variable) })),
    );
  }

  /** It waits outside the queue, so that no edit waits for it. */
  async #refine(drawing, viewpoint, system) {
    await sleep(PAUSE);
    const view =
      drawing === this.#nDrawn &&
      system === this.#model.system &&
      (await this.#model.ask("rules", { viewpoint: { ...viewpoint, is_rough: false } }));
    if (view && drawing === this.#nDrawn) this.#showSurface(view, viewpoint, system);
  }
}
