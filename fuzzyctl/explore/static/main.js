// Joins the parts of the page. An edit counts only once the server has accepted it.

import { Refusal, inTurn } from "./api.js";
import { announce, clearPassingComplaints, onPress, takeBackAllText, typing, unapplied } from "./controls.js";
import { byId, html, isRedo, isSave, isUndo } from "./dom.js";
import { GainsPanel } from "./gains.js";
import { InferenceViewer } from "./inference.js";
import { LoopViewer } from "./loop.js";
import { Model } from "./model.js";
import { counted, tidied } from "./numbers.js";
import { OperatorsPanel, kindName } from "./operators.js";
import { RulesPanel } from "./rules.js";
import { Saving } from "./saving.js";
import { Tabs } from "./tabs.js";
import { TuningPanel } from "./tuning.js";
import { VariablesPanel } from "./variables.js";

const NO_RULES =
  "There are no rules yet. Name the variables and shape their sets, and then write the rules in their tab.";
const OWN_UNDO = "#name, #sentence, #filter, #results input:not([type])"; // Their text is no part of the model.

const refusedFields = () => [...byId("editor").querySelectorAll('[aria-invalid="true"]')];

class Page {
  #model;
  #tabs;
  #saving;

  constructor(model) {
    const { about, state } = model;
    this.#model = model;
    byId("file").textContent = about.file ?? "New system";
    document.title = `${byId("file").textContent} - fuzzyctl explore`;
    const checkApplied = () => this.#checkApplied();
    const rules = state.system && new RulesPanel(model);
    const panels = {
      ...(state.system && { variables: new VariablesPanel(model), rules, operators: new OperatorsPanel(model) }),
      ...(state.gains.length && { gains: new GainsPanel(model) }),
      tuning: new TuningPanel(model, checkApplied),
    };
    const first = state.system?.is_editable || !panels.gains ? Object.keys(panels)[0] : "gains";
    this.#tabs = new Tabs(model, panels, state.is_tuning ? "tuning" : first);
    this.#saving = new Saving(model, checkApplied);
    model.watch(this, this.#tabs, this.#saving);
    if (about.scenario) model.watch(new LoopViewer(model));
    if (state.system) model.watch(new InferenceViewer(model, (strengths) => rules.showStrengths(strengths)));
    byId("nothing").hidden = Boolean(about.scenario || state.system);
    byId("unlock").hidden = !state.system?.can_unlock;
    this.#listen();
  }

  show(state) {
    const { system, warnings, elsewhere, is_tuning: isTuning } = state;
    const kinds = system ? [kindName(system.kind), counted(system.rules.length, "rule")] : [];
    byId("kind").textContent = [...(state.kind === system?.kind ? [] : [state.kind]), ...kinds].join(" · ");
    const notes = system?.rules.length === 0 ? [NO_RULES] : warnings.map((warning) => `Warning: ${tidied(warning)}`);
    byId("warnings").replaceChildren(...notes.map((note) => html("li", {}, note)));
    Object.assign(byId("readout-warnings"), {
      hidden: !warnings.length,
      textContent: counted(warnings.length, "warning"),
    });
    const offered = {
      undo: state.can_undo,
      redo: state.can_redo,
      reset: state.revision !== this.#model.about.original,
    };
    for (const [id, isOffered] of Object.entries(offered))
      byId(id).setAttribute("aria-disabled", !isOffered || isTuning);
    byId("elsewhere").replaceChildren(
      ...(elsewhere.length ? ["Other tabs have unsaved edits:", ...elsewhere.map((own) => this.#offer(own))] : []),
    );
    byId("trouble").textContent = "";
    announce(isTuning ? "Tuning. Nothing can be edited until it ends or is stopped." : "");
    clearPassingComplaints();
  }

  #listen() {
    const model = this.#model;
    const actions = {
      undo: () => model.state.can_undo && this.#travel("move", { steps: -1 }),
      redo: () => model.state.can_redo && this.#travel("move", { steps: 1 }),
      reset: () => this.#travel("restore", { revision: model.about.original }),
    };
    for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", () => inTurn(action));
    onPress(byId("unlock"), byId("unlock-complaint"), () => model.edit({ kind: "Unlock" }));
    byId("readout-unapplied").addEventListener("click", () => this.#tabs.reveal(refusedFields()[0]));
    byId("zoom").addEventListener("change", () => inTurn(() => model.show()));
    typing.addEventListener("change", () => {
      this.#saving.showTyping();
      this.#showUnapplied();
    });
    // A row that is deleted, or built anew, takes its text with it.
    new MutationObserver(() => this.#showUnapplied()).observe(byId("editor"), { attributeFilter: ["aria-busy"] });
    document.addEventListener("keydown", (event) => this.#onKey(event));
  }

  #onKey(event) {
    if (event.defaultPrevented) return;
    if (isSave(event)) {
      event.target.dispatchEvent(new Event("blur")); // It applies what was typed.
      byId("save").requestSubmit();
    } else if ((isUndo(event) || isRedo(event)) && !event.target.matches(OWN_UNDO))
      byId(isUndo(event) ? "undo" : "redo").click();
    else return;
    event.preventDefault();
  }

  /** Go to another revision, to which no text that was refused belongs. */
  async #travel(topic, question) {
    if (this.#model.state.is_tuning) return;
    takeBackAllText();
    await this.#model.change(topic, question);
  }

  #offer({ revision, made_at: seconds }) {
    const button = html("button", { type: "button" }, `Open those of ${new Date(1000 * seconds).toLocaleTimeString()}`);
    button.addEventListener("click", () => inTurn(() => this.#travel("restore", { revision })));
    return button;
  }

  #showUnapplied() {
    const { length } = refusedFields();
    byId("readout-unapplied").hidden = !length;
    byId("readout-unapplied").textContent = `${counted(length, "field")} not applied`;
  }

  #checkApplied() {
    const [field] = [...refusedFields(), ...unapplied()];
    if (field)
      throw new Refusal(
        `the text in “${field.getAttribute("aria-label")}” is not applied. Correct it, or press Escape there.`,
      );
  }
}

inTurn(async () => {
  const model = await Model.open();
  new Page(model);
  await model.show();
});
