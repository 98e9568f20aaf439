// The panel of rules: the grid, the form for a new rule, and the list.

import { Refusal, inTurn } from "./api.js";
import { announce, onPress, typing } from "./controls.js";
import { byId, complain, html, labelled, offer } from "./dom.js";
import { counted } from "./numbers.js";
import { RuleGrid } from "./rule_grid.js";
import { RuleList } from "./rule_list.js";

const UNUSED = "";

/** Its lists write the sentence, which may then be changed by hand. */
class NewRule {
  #model;
  #layout = "";
  #lists = [];
  #connective = html("select", { "aria-label": "New rule, connective" }, new Option("and"), new Option("or"));

  constructor(model) {
    this.#model = model;
    const sentence = byId("sentence");
    byId("rule-words").addEventListener("change", () => this.#compose());
    sentence.addEventListener("input", () => this.#say(""));
    sentence.addEventListener("keydown", (event) => {
      if (event.key === "Escape") this.#compose();
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      byId("new-rule").requestSubmit();
    });
    byId("new-rule")
      .querySelector("button")
      .addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
    byId("new-rule").addEventListener("submit", (event) => {
      event.preventDefault();
      const text = sentence.value;
      inTurn(() => this.#add(text));
    });
  }

  show() {
    const { inputs, outputs } = this.#model.system;
    const [premises, conclusions] = [inputs, outputs].map((side) => side.filter((variable) => variable.terms.length));
    const layout = JSON.stringify([premises, conclusions].map((side) => side.map(({ name, terms }) => [name, terms])));
    if (layout === this.#layout) return;
    const isComposed = !this.#layout || byId("sentence").value === this.#sentence;
    this.#layout = layout;
    this.#lists = [
      premises.map((variable) => this.#list(variable, true)),
      conclusions.map((variable) => this.#list(variable, false)),
    ];
    const [asked, concluded] = this.#lists.map((side) =>
      side.map(({ variable, select }) => labelled(`${variable.name} is`, select)),
    );
    byId("rule-words").replaceChildren(
      ...asked,
      ...(asked.length > 1 ? [labelled("joined by", this.#connective)] : []),
      html("b", {}, "then"),
      ...concluded,
    );
    if (isComposed) this.#compose();
  }

  get #sentence() {
    const [premises, conclusions] = this.#lists.map((side) =>
      side
        .filter(({ select }) => select.value !== UNUSED)
        .map(({ variable, select }) => `${variable.word} is ${select.value}`),
    );
    return `${premises.length ? `if ${premises.join(` ${this.#connective.value} `)} then` : "always"} ${conclusions.join(" and ")}`;
  }

  #list(variable, isPremise) {
    const select = html("select", { "aria-label": `New rule, ${variable.name}` });
    const options = (hedge) => variable.terms.map((name, place) => [hedge + variable.term_words[place], hedge + name]);
    offer(select, [
      ...options(""),
      [UNUSED, isPremise ? "(anything)" : "(nothing)"],
      ...(isPremise ? options("not ") : []),
    ]);
    return { variable, select };
  }

  #compose() {
    byId("sentence").value = this.#sentence;
    this.#say("");
  }

  #say(message) {
    complain(byId("sentence"), byId("sentence-complaint"), message);
    typing.dispatchEvent(new Event("change"));
  }

  async #add(sentence) {
    try {
      await this.#model.edit({ kind: "AddRule", sentence });
      this.#say("");
      announce(`Added rule ${this.#model.system.rules.length}.`);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.#say(`Not added: ${error.message}`);
    }
  }
}

export class RulesPanel {
  #parts;
  #strengths = [];

  constructor(model) {
    this.#parts = [new RuleGrid(model), new NewRule(model), new RuleList(model)];
    onPress(byId("fill"), byId("fill-complaint"), async () => {
      const before = model.system.rules.length;
      await model.edit({ kind: "FillRules" });
      announce(`Added ${counted(model.system.rules.length - before, "rule")}. Their conclusions rise with the inputs.`);
    });
  }

  reveal(control) {
    if (control.closest(".rule")?.hidden) byId("filter").value = "";
  }

  show({ system }) {
    byId("rule-forms").disabled = !system.is_editable;
    for (const part of this.#parts) part.show();
    this.showStrengths(this.#strengths);
  }

  /** Of each rule, at the inputs' present values. */
  showStrengths(strengths) {
    this.#strengths = strengths;
    for (const part of this.#parts) part.showStrengths?.(strengths);
  }
}
