// The panel of variables: a button for each, and the form of the one that is open.

import { inTurn } from "./api.js";
import { Choice, Entries, announce, loneEntry, onPress } from "./controls.js";
import { byId, html, labelled, newComplaint, reconciled } from "./dom.js";
import { KnotChart } from "./knots.js";
import { counted, exact, widthOf } from "./numbers.js";
import { TermRow } from "./terms.js";

const RANGE_ENDS = ["from", "to"];
const STEPS_IN_RANGE = 100;

const button = (text, kind = "") => html("button", { type: "button", class: kind }, text);

/** Make an edit that deletes `what`, and say which rules went with it. */
async function deleting(model, what, edit) {
  const before = model.system.rules.length;
  await model.edit(edit);
  const lost = before - model.system.rules.length;
  announce(`Deleted ${what}${lost ? `, and ${counted(lost, "rule")} with it` : ""}.`);
}

class VariableForm {
  element = html("div", { class: "variable" });
  chip = html("button", { type: "button" });
  rows = [];
  #model;
  #parts = null;
  #listsAll = false;

  constructor(model, onOpen) {
    this.#model = model;
    this.chip.addEventListener("click", () => onOpen(this));
  }

  get variable() {
    return this.#model.variables[this.place];
  }

  get isInput() {
    return this.place < this.#model.system.inputs.length;
  }

  /** Such as "Input temperature". */
  get title() {
    return `${this.isInput ? "Input" : "Output"} ${this.variable.name}`;
  }

  get addButton() {
    return this.#parts.add;
  }

  edit(edit, gesture) {
    return this.#model.edit({ ...edit, variable: this.place }, gesture);
  }

  deleting(what, edit) {
    return deleting(this.#model, what, { ...edit, variable: this.place });
  }

  focusName() {
    this.#parts.name.input.focus();
    this.#parts.name.input.select();
  }

  async show() {
    const question = { variable: this.place, is_zoomed: byId("zoom").checked, lists_all: this.#listsAll };
    const view = await this.#model.ask("terms", question);
    this.#parts ??= this.#build();
    this.#showHead();
    const { list, chart, more, add, keepEven, spread } = this.#parts;
    const { system } = this.#model;
    const noun = !this.isInput && system.concludes_numbers ? "term" : "set";
    this.rows = reconciled(
      list,
      this.rows,
      view.terms.map((term) => term.name),
      () => new TermRow(this),
    );
    this.rows.forEach((row, place) => row.show(view.terms[place], view.shapes));
    chart.show(view, this.variable.name, system.is_editable ? this.rows : []);
    more.hidden = view.terms.length === this.variable.terms.length;
    more.textContent = `List all ${counted(this.variable.terms.length, noun)}`;
    add.textContent = `Add ${noun}`;
    keepEven.parentElement.hidden = !view.is_even;
    spread.hidden = view.is_even || !view.can_spread;
  }

  #build() {
    const name = loneEntry((text) => this.edit({ kind: "RenameVariable", name: text }));
    const keepEven = html("input", { type: "checkbox" });
    keepEven.checked = !this.#model.about.file;
    const spreads = () => keepEven.checked && !keepEven.parentElement.hidden;
    const range = new Entries((texts) => this.edit({ kind: "SetRange", texts, spread: spreads() }));
    const wire = new Choice((text) => this.edit({ kind: "SetWire", text }));
    const fallback = loneEntry((text) => this.edit({ kind: "SetDefault", text }));
    fallback.input.placeholder = "none";
    fallback.input.title = "Its value where no rule fires";
    const headComplaint = newComplaint();
    const footComplaint = newComplaint();
    const remove = onPress(button("Delete"), headComplaint, async () => {
      const addButton = byId(this.isInput ? "add-inputs" : "add-outputs");
      await this.deleting(this.variable.name, { kind: "DeleteVariable" });
      addButton.focus();
    });
    const add = onPress(button("", "add"), footComplaint, async () => {
      this.#listsAll = true;
      await this.edit({ kind: "AddTerm" });
      this.rows.at(-1).focusName();
    });
    const spread = onPress(button("Spread evenly"), footComplaint, async () => {
      await this.edit({ kind: "SetRange", texts: {}, spread: true });
      add.focus();
    });
    const more = onPress(button(""), footComplaint, () => {
      this.#listsAll = true;
      return this.show();
    });
    const list = html("div");
    const chart = new KnotChart();
    const head = [
      labelled("Name", name.input, "name"),
      ...RANGE_ENDS.map((end) => labelled(`Range ${end}`, range.add().input, "number")),
    ];
    this.element.append(
      html(
        "div",
        { class: "fields" },
        ...head,
        labelled("Default", fallback.input, "number"),
        labelled("", wire.select),
        remove,
      ),
      ...[name, range, fallback, wire].map((part) => part.complaint),
      headComplaint,
      chart.element,
      list,
      html(
        "div",
        { class: "line" },
        add,
        spread,
        more,
        html("label", { class: "hint" }, keepEven, " Keep them evenly spread if the range changes"),
      ),
      footComplaint,
    );
    return { name, range, keepEven, wire, fallback, remove, chart, list, add, spread, more };
  }

  #showHead() {
    const { name, range, wire, fallback, remove } = this.#parts;
    const { variable, title } = this;
    const scale = widthOf(variable.range);
    const step = 10 ** Math.floor(Math.log10(scale / STEPS_IN_RANGE));
    name.show(variable.name, `${title}, name`);
    range.entries.forEach((entry, end) =>
      entry.showNumber({ value: variable.range[end], step, scale }, `${title}, range ${RANGE_ENDS[end]}`),
    );
    fallback.input.parentElement.hidden = this.isInput;
    fallback.show(variable.default === null ? "" : exact(variable.default, scale), `${title}, default`);
    const caption = this.isInput ? "Signal" : "Role";
    wire.select.parentElement.hidden = !variable.wire;
    wire.select.previousElementSibling.textContent = caption;
    wire.show(
      (variable.wires ?? []).map((own) => [own, own]),
      variable.wire,
      `${title}, ${caption.toLowerCase()}`,
    );
    remove.setAttribute("aria-label", `Delete ${title}`);
  }
}

export class VariablesPanel {
  #model;
  #forms = [];
  #open = null;

  constructor(model) {
    this.#model = model;
    byId("together").checked = Boolean(model.about.file);
    for (const side of ["inputs", "outputs"]) {
      onPress(byId(`add-${side}`), byId("variables-complaint"), async () => {
        await model.edit({ kind: "AddVariable", side });
        this.#open = this.#forms[side === "inputs" ? model.system.inputs.length - 1 : this.#forms.length - 1];
        await this.show(model.state);
        this.#open.focusName();
      });
    }
  }

  reveal(control) {
    this.#open = this.#forms.find((form) => form.element.contains(control));
  }

  show({ system }) {
    const onOpen = (form) =>
      inTurn(() => {
        this.#open = form;
        return this.show(this.#model.state);
      });
    const names = this.#model.variables.map((variable) => variable.name);
    this.#forms = reconciled(byId("variable-forms"), this.#forms, names, () => new VariableForm(this.#model, onOpen));
    if (!this.#forms.includes(this.#open))
      this.#open = this.#forms.find((form) => form.variable.terms.length) ?? this.#forms[0];
    for (const form of this.#forms) {
      form.element.hidden = form !== this.#open;
      form.chip.textContent = form.variable.name;
      form.chip.setAttribute("aria-label", form.title);
      form.chip.setAttribute("aria-pressed", form === this.#open);
    }
    for (const [side, isInput] of [
      ["inputs", true],
      ["outputs", false],
    ]) {
      const chips = this.#forms.filter((form) => form.isInput === isInput).map((form) => form.chip);
      const box = byId(`choose-${side}`);
      if (chips.length !== box.children.length || chips.some((chip, place) => chip !== box.children[place]))
        box.replaceChildren(...chips);
      byId(`add-${side}`).disabled = !system.is_editable;
    }
    byId("variable-forms").disabled = !system.is_editable;
    return this.#open.show();
  }
}
