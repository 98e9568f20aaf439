// The panel of a controller's gains, each with what it does.

import { Entries } from "./controls.js";
import { byId, html, labelled } from "./dom.js";

const nameOf = ({ group, row, label }) => [group, row, label].filter(Boolean).join(", ");

/** Runs of neighbours for which `keyOf` gives the same. */
function runs(items, keyOf) {
  const found = [];
  items.forEach((item, place) => {
    if (place === 0 || keyOf(item) !== keyOf(items[place - 1])) found.push([]);
    found.at(-1).push(item);
  });
  return found;
}

export class GainsPanel {
  #model;
  #entries = [];
  #layout = "";

  constructor(model) {
    this.#model = model;
  }

  show({ gains }) {
    const layout = JSON.stringify(gains.map(nameOf));
    if (layout !== this.#layout) this.#layOut(gains);
    this.#layout = layout;
    gains.forEach((field, place) => this.#entries[place].showNumber(field, nameOf(field)));
  }

  #layOut(gains) {
    const placed = gains.map((field, place) => ({ ...field, place }));
    const byGroup = new Map(placed.map((field) => [field.group, []]));
    for (const field of placed) byGroup.get(field.group).push(field);
    this.#entries = [];
    const sections = [...byGroup].map(([group, own]) => {
      const lines = runs(own, (field) =>
        field.keys.slice(0, field.keys.findLastIndex((key) => typeof key === "string") + 1).join(),
      );
      return html(
        "section",
        {},
        ...(byGroup.size > 1 ? [html("h2", {}, group)] : []),
        ...lines.map((line) => this.#line(line)),
      );
    });
    byId("gains").replaceChildren(...sections);
  }

  /** The fields of one gain, which may be a list of numbers. */
  #line(fields) {
    const numbers = new Entries((texts) => {
      const byPlace = Object.entries(texts).map(([own, text]) => [fields[own].place, text]);
      return this.#model.edit({ kind: "SetGains", texts: Object.fromEntries(byPlace) });
    });
    const [{ row, meaning }] = fields;
    const hint = html("p", { class: "hint", id: `meaning-${fields[0].place}` }, meaning);
    const isOneRow = fields.every((field) => field.row === row);
    const labels = fields.map((field) => {
      const entry = numbers.add();
      this.#entries[field.place] = entry;
      entry.input.setAttribute("aria-describedby", `${numbers.complaint.id} ${hint.id}`);
      return labelled(isOneRow ? field.label : `${field.row} ${field.label}`, entry.input);
    });
    const heading = isOneRow && row ? [html("h3", {}, row.replaceAll("_", " "))] : [];
    return html(
      "div",
      { class: heading.length ? "gain named" : "gain" },
      ...heading,
      html("div", { class: "fields" }, ...labels, hint),
      numbers.complaint,
    );
  }
}
