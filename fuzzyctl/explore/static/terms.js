// One term of a variable: its name, its shape and its numbers.

import { Choice, Entries, announce, deleteButton, loneEntry } from "./controls.js";
import { byId, html, labelled, newComplaint } from "./dom.js";
import { colourOf } from "./lines.js";

export class TermRow {
  element = html("div", { class: "term", role: "group" });
  numbers = null;
  #form;
  #name = loneEntry((name) => this.#edit({ kind: "RenameTerm", name }));
  #shape = new Choice((shape) => this.#edit({ kind: "SetShape", shape }));
  #fields = html("div", { class: "fields" });
  #delete;
  #layout = "";

  /** `form` is that of its variable. */
  constructor(form) {
    this.#form = form;
    const complaint = newComplaint();
    this.#delete = deleteButton(
      this.element,
      complaint,
      () => form.addButton,
      () => form.deleting(this.key, { kind: "DeleteTerm", term: this.place }),
    );
    const head = [labelled("Name", this.#name.input, "name"), labelled("Shape", this.#shape.select)];
    this.element.append(
      html("div", { class: "fields" }, ...head, this.#fields),
      this.#delete,
      this.#name.complaint,
      this.#shape.complaint,
      complaint,
    );
  }

  focusName() {
    this.#name.input.focus();
    this.#name.input.select();
  }

  show({ name, shape, fields }, shapes) {
    const title = `${this.#form.title}, ${name}`;
    this.element.setAttribute("aria-label", title);
    this.element.style.setProperty("--colour", colourOf(this.place));
    this.#name.show(name, `${title}, name`);
    this.#shape.show(Object.entries({ ...shapes, [shape]: shapes[shape] ?? shape }), shape, `${title}, shape`);
    this.#shape.select.title = shape;
    this.#delete.setAttribute("aria-label", `Delete ${title}`);
    this.#delete.title = `Delete ${name}`;
    const layout = `${shape} ${fields.length}`;
    if (layout !== this.#layout) this.#layOut(fields);
    this.#layout = layout;
    fields.forEach((field, place) => {
      const entry = this.numbers.entries[place];
      const label = entry.input.parentElement;
      entry.showNumber(field, `${title}, ${field.label}`);
      label.firstElementChild.textContent = field.label;
      label.classList.toggle("shared", field.shared_with.length > 0);
      label.title = field.shared_with.length ? `Shared with ${field.shared_with.join(", ")}` : field.meaning;
    });
  }

  #layOut(fields) {
    this.numbers?.takeBack();
    this.numbers?.complaint.remove();
    this.numbers = new Entries((texts, source) => this.#setNumbers(texts, source));
    this.#fields.replaceChildren(...fields.map(() => labelled("", this.numbers.add().input, "number")));
    this.element.append(this.numbers.complaint);
  }

  /** It says which other sets have moved too, since their rows may be out of view. */
  async #setNumbers(texts, { gesture, isTyped }) {
    const together = byId("together").checked;
    const sharing = () => [
      ...new Set(Object.keys(texts).flatMap((place) => this.numbers.entries[place].field.shared_with)),
    ];
    const before = together ? sharing() : [];
    await this.#edit({ kind: "SetNumbers", texts, together, is_typed: isTyped }, gesture);
    const followed = sharing().filter((name) => before.includes(name));
    const stayed = before.filter((name) => !followed.includes(name));
    if (stayed.length) announce(`${stayed.join(" and ")} could not follow, so that knot is no longer shared.`);
    else if (followed.length && isTyped) announce(`Also moved in ${followed.join(" and ")}.`);
  }

  #edit(edit, gesture) {
    return this.#form.edit({ ...edit, term: this.place }, gesture);
  }
}
