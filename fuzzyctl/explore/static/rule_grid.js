// The rules over two inputs as a table for each output, with one input's sets down and the other's across.

import { Choice } from "./controls.js";
import { byId, html, newComplaint } from "./dom.js";
import { colourOf } from "./lines.js";
import { counted } from "./numbers.js";
import { NO_TERM, conclusionOptions, setConclusion } from "./rule_list.js";

const MAX_CELLS = 2500; // of all outputs together
const TINT = "30"; // the opacity of a term's colour, in hexadecimal

class Cell {
  rule = null;
  #shown = "";

  constructor(model, output, row, column, complaint) {
    Object.assign(this, { output, row, column });
    this.choice = new Choice(
      (term) => (this.rule === null ? this.#add(model, term) : setConclusion(model, this.rule, output, term)),
      complaint,
    );
  }

  /** `rules` are the places of those with its premises. It shows the first that concludes its output. */
  show({ rules: all, inputs, outputs, grid }, rules, options) {
    const { output, row, column } = this;
    this.rule = rules.find((place) => this.#termOf(all[place]) !== null) ?? rules[0] ?? null;
    const term = this.rule === null ? null : this.#termOf(all[this.rule]);
    const rule = all[this.rule];
    const remarks =
      term === null ? "" : [rule.hedges[output], rule.weight === 1 ? "" : `×${rule.weight}`].filter(Boolean).join(" ");
    const shown = `${term} ${remarks}`;
    if (shown === this.#shown) return;
    this.#shown = shown;
    const [down, across] = grid.map((place) => inputs[place]);
    const name = `${outputs[output].name} where ${down.name} is ${down.terms[row]} and ${across.name} is ${across.terms[column]}`;
    const remarked = ([value, text]) => [value, value === term ? `${text} (${remarks})` : text];
    this.choice.show(remarks ? options.map(remarked) : options, term ?? NO_TERM, name);
    this.choice.select.style.backgroundColor = term === null ? "" : colourOf(term) + TINT;
  }

  #termOf(rule) {
    return rule.terms[this.output];
  }

  #add(model, term) {
    const { inputs, outputs, grid } = model.system;
    const clause = (variable, place) => `${variable.word} is ${variable.term_words[place]}`;
    const premises = [clause(inputs[grid[0]], this.row), clause(inputs[grid[1]], this.column)];
    return model.edit({
      kind: "AddRule",
      sentence: `if ${premises.join(" and ")} then ${clause(outputs[this.output], term)}`,
    });
  }
}

export class RuleGrid {
  #model;
  #cells = [];
  #layout = "";

  constructor(model) {
    this.#model = model;
  }

  show() {
    const { system } = this.#model;
    const axes = system.grid.map((place) => system.inputs[place]);
    const fits = axes.length > 0 && axes[0].terms.length * axes[1].terms.length * system.outputs.length <= MAX_CELLS;
    byId("grid-section").hidden = !fits;
    const layout = fits ? JSON.stringify([...axes, ...system.outputs].map(({ name, terms }) => [name, terms])) : "";
    if (layout !== this.#layout) {
      this.#cells = [];
      byId("grids").replaceChildren(...(fits ? system.outputs.map((_, output) => this.#table(output, ...axes)) : []));
    }
    this.#layout = layout;
    const byCell = new Map();
    system.rules.forEach(({ cell }, place) => byCell.set(String(cell), [...(byCell.get(String(cell)) ?? []), place]));
    const options = conclusionOptions(system.outputs);
    for (const cell of this.#cells)
      cell.show(system, byCell.get(`${cell.row},${cell.column}`) ?? [], options[cell.output]);
    const shown = new Set(this.#cells.map((cell) => cell.rule));
    const others = system.rules.filter((_, place) => !shown.has(place)).length;
    byId("grid-note").textContent = others
      ? `Only in the list: ${counted(others, "rule")} with other premises, or the same as an earlier one's.`
      : "Choose a conclusion to add or change a rule, or – to delete it. Those that fire are outlined.";
  }

  showStrengths(strengths) {
    for (const { choice, rule } of this.#cells) choice.select.classList.toggle("fires", strengths[rule] > 0);
  }

  #table(output, down, across) {
    const complaint = newComplaint();
    const rows = down.terms.map((name, row) => {
      const cells = across.terms.map((_, column) => new Cell(this.#model, output, row, column, complaint));
      this.#cells.push(...cells);
      return html(
        "tr",
        {},
        html("th", { scope: "row" }, name),
        ...cells.map((cell) => html("td", {}, cell.choice.select)),
      );
    });
    const caption = html(
      "p",
      { id: `grid-title-${output}` },
      html("b", {}, this.#model.system.outputs[output].name),
      `, by ${down.name} (rows) and ${across.name} (columns)`,
    );
    const head = html("tr", {}, html("td"), ...across.terms.map((name) => html("th", { scope: "col" }, name)));
    const table = html(
      "table",
      { class: "grid", "aria-labelledby": caption.id },
      html("thead", {}, head),
      html("tbody", {}, ...rows),
    );
    return html("div", {}, caption, html("div", { class: "grid-box" }, table), complaint);
  }
}
