// The panel of operators: the kind of system, its methods of inference, and those of single outputs.

import { Choice, loneEntry } from "./controls.js";
import { byId, html, labelled } from "./dom.js";

const KIND_NAMES = { MamdaniType2: "Mamdani, type 2", SugenoType2: "Sugeno, type 2" };
const KIND_MEANING = "Another kind converts the outputs' terms: a set becomes the constant at its peak, and back.";
const RESOLUTION_MEANING = "Points at which the output set is summed. With none the result is exact; MATLAB uses 101.";

const asOptions = (values) => values.map((value) => [value, value]);

export const kindName = (kind) => KIND_NAMES[kind] ?? kind;

export class OperatorsPanel {
  #model;
  #rows = new Map();

  constructor(model) {
    this.#model = model;
  }

  show({ system }) {
    const edit = (own) => this.#model.edit(own);
    const setting = (name) => (text) => edit({ kind: "SetSetting", name, text });
    const rows = [];
    const row = (key, title, meaning, create) => {
      if (!this.#rows.has(key)) this.#rows.set(key, this.#row(title, meaning, create()));
      rows.push(this.#rows.get(key));
      return rows.at(-1).control;
    };
    row("name", "Name", "Of the system, within its file.", () => loneEntry(setting("name"))).show(
      system.name,
      "Name of the system",
    );
    const kinds = system.kinds.map((kind) => [kind, kindName(kind)]);
    row("kind", "Kind", KIND_MEANING, () => new Choice((to) => edit({ kind: "Convert", to }))).show(
      kinds,
      system.kind,
      "Kind of system",
    );
    for (const { name, title, meaning, value, choices } of system.settings) {
      row(name, title, meaning, () => new Choice(setting(name))).show(asOptions(choices), value, title);
    }
    if (system.has_resolution) {
      row("resolution", "Resolution", RESOLUTION_MEANING, () => loneEntry(setting("resolution"))).show(
        String(system.resolution ?? ""),
        "Resolution",
      );
    }
    system.outputs.forEach((output, place) => {
      const variable = system.inputs.length + place;
      for (const { name, title, value, choices } of system.settings.filter((own) => own.is_per_output)) {
        if (system.outputs.length === 1 && !(name in output.methods)) continue;
        const own = `${title} of ${output.name}`;
        const choice = row(
          `${variable} ${own}`,
          own,
          "",
          () => new Choice((text) => edit({ kind: "SetOutputMethod", variable, name, text })),
        );
        choice.show([["", `the system's: ${value}`], ...asOptions(choices)], output.methods[name] ?? "", own);
      }
    });
    this.#arrange(rows.map(({ element }) => element));
    byId("operator-forms").disabled = !system.is_editable;
  }

  #row(title, meaning, control) {
    const field = labelled(title, control.input ?? control.select);
    return {
      control,
      element: html("div", { class: "setting" }, field, html("p", { class: "hint" }, meaning), control.complaint),
    };
  }

  /** Those that stay are not moved, since that would take the focus from them. */
  #arrange(elements) {
    const form = byId("operator-forms");
    for (const child of [...form.children]) if (!elements.includes(child)) child.remove();
    elements.forEach(
      (element, place) => form.children[place] === element || form.insertBefore(element, form.children[place] ?? null),
    );
  }
}
