// The list of all rules.

import { Choice, announce, deleteButton, loneEntry } from "./controls.js";
import { byId, byPlace, html, newComplaint, reconciled } from "./dom.js";
import { counted } from "./numbers.js";

const LISTED_AT_ONCE = 1000;
const WEIGHT_STEP = 0.1;

export const NO_TERM = "";

/** For each output, its terms as the options of a list, after one for none. */
export const conclusionOptions = (outputs) => outputs.map((output) => [[NO_TERM, "–"], ...byPlace(output.terms)]);

export function setConclusion(model, rule, output, term) {
  return model.edit({ kind: "SetConclusion", rule, output, term: term === NO_TERM ? null : Number(term) });
}

class RuleRow {
  element = html("li", { class: "rule" });
  #model;
  #number = html("span", { class: "place" });
  #condition = loneEntry((text) => this.#edit({ kind: "SetCondition", text }), "textarea");
  #weight = loneEntry((text) => this.#edit({ kind: "SetWeight", text }));
  #conclusions = html("span", { class: "contents" });
  #complaint = newComplaint();
  #choices = [];
  #delete;
  #shown = "";
  #numbered = null;
  #strength = 0;

  constructor(model) {
    this.#model = model;
    this.#condition.input.placeholder = "always";
    this.#weight.input.title = "Weight";
    this.#delete = deleteButton(
      this.element,
      this.#complaint,
      () => byId("sentence"),
      async () => {
        const number = this.place + 1;
        await this.#edit({ kind: "DeleteRule" });
        announce(`Deleted rule ${number}.`);
      },
    );
    this.element.append(
      html("span", { class: "if" }, this.#number, "if", this.#condition.input),
      html("span", { class: "then" }, this.#conclusions, "with", this.#weight.input, this.#delete),
      this.#condition.complaint,
      this.#weight.complaint,
      this.#complaint,
    );
  }

  /** `edition` changes whenever the outputs' `options` do. Most rows need nothing, or only another number. */
  show(rule, outputs, options, edition) {
    const shown = `${edition} ${rule.weight} ${this.key}`;
    if (shown !== this.#shown) this.#fill(rule, outputs, options);
    if (shown !== this.#shown || this.place !== this.#numbered) this.#name(outputs);
    this.#shown = shown;
    this.#numbered = this.place;
  }

  #fill(rule, outputs, options) {
    this.#condition.show(rule.condition, "");
    this.#weight.showNumber({ value: rule.weight, step: WEIGHT_STEP }, "");
    if (this.#choices.length !== outputs.length) {
      const choiceOf = (output) =>
        new Choice((term) => setConclusion(this.#model, this.place, output, term), this.#complaint);
      this.#choices = [...outputs.keys()].map(choiceOf);
      this.#conclusions.replaceChildren(
        ...this.#choices.map((choice) => html("label", {}, html("span"), choice.select)),
      );
    }
    const isOnly = (output) => rule.terms.every((term, other) => other === output || term === null);
    this.#choices.forEach((choice, output) => {
      const words = [output ? "and" : "then", outputs[output].name, "is", rule.hedges[output]];
      choice.select.previousElementSibling.textContent = `${words.join(" ")} `;
      choice.show(isOnly(output) ? options[output].slice(1) : options[output], rule.terms[output] ?? NO_TERM, "");
    });
  }

  #name(outputs) {
    const number = this.place + 1;
    const name = (control, words) => control.setAttribute("aria-label", words);
    this.#number.textContent = number;
    name(this.#condition.input, `Rule ${number}, condition`);
    name(this.#weight.input, `Rule ${number}, weight`);
    name(this.#delete, `Delete rule ${number}`);
    this.#choices.forEach((choice, output) => name(choice.select, `Rule ${number}, ${outputs[output].name}`));
  }

  showStrength(strength) {
    const percent = Math.ceil(100 * strength);
    if (percent !== this.#strength) this.element.style.setProperty("--strength", `${percent}%`);
    this.#strength = percent;
  }

  #edit(edit) {
    return this.#model.edit({ ...edit, rule: this.place });
  }
}

export class RuleList {
  #model;
  #rows = [];
  #limit = LISTED_AT_ONCE;
  #outputs = "";
  #edition = 0;

  constructor(model) {
    this.#model = model;
    byId("filter").addEventListener("input", () => this.show());
    byId("more-rules").addEventListener("click", () => {
      this.#limit += LISTED_AT_ONCE;
      this.show();
    });
  }

  show() {
    const { rules, outputs } = this.#model.system;
    const described = JSON.stringify(outputs.map(({ name, terms }) => [name, terms]));
    if (described !== this.#outputs) this.#edition++;
    this.#outputs = described;
    const wanted = byId("filter").value.trim().toLowerCase();
    const conclusions = (rule) =>
      outputs.flatMap(({ name, terms }, output) =>
        rule.terms[output] === null ? [] : `${name} is ${terms[rule.terms[output]]}`,
      );
    const isFound = rules.map(
      (rule) =>
        !wanted || `if ${rule.condition} then ${conclusions(rule).join(" and ")}`.toLowerCase().includes(wanted),
    );
    const found = [...rules.keys()].filter((place) => isFound[place]);
    const listed = rules.slice(0, found.length > this.#limit ? found[this.#limit] : rules.length);
    const keys = listed.map((rule) => `${rule.terms} ${rule.hedges} ${rule.condition}`);
    const options = conclusionOptions(outputs);
    this.#rows = reconciled(byId("rule-list"), this.#rows, keys, () => new RuleRow(this.#model));
    this.#rows.forEach((row, place) => {
      row.element.hidden = !isFound[place] && !row.element.contains(document.activeElement);
      if (!row.element.hidden) row.show(rules[place], outputs, options, this.#edition);
    });
    byId("n-rules").textContent = wanted
      ? `${found.length} of ${counted(rules.length, "rule")}`
      : counted(rules.length, "rule");
    byId("more-rules").hidden = found.length <= this.#limit;
    byId("more-rules").textContent = `List more of the other ${counted(found.length - this.#limit, "rule")}`;
  }

  showStrengths(strengths) {
    this.#rows.forEach((row, place) => row.showStrength(strengths[place] ?? 0));
  }
}
