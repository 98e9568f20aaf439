// The editor's tabs. Only the panel in view is kept up to date.

import { inTurn } from "./api.js";
import { byId } from "./dom.js";

const MOVES = { ArrowLeft: -1, ArrowRight: 1 };

const tabOf = (name) => byId(`tab-${name}`);

export class Tabs {
  #model;
  #panels;
  #chosen;

  /** `panels` have `show(state)`, and go by the ids of their elements. Any other tab is hidden. */
  constructor(model, panels, first) {
    this.#model = model;
    this.#panels = panels;
    const names = Object.keys(panels);
    for (const tab of byId("tabs").children) tab.hidden = !names.includes(tab.getAttribute("aria-controls"));
    names.forEach((name, place) => {
      tabOf(name).addEventListener("click", () => this.choose(name));
      tabOf(name).addEventListener("keydown", (event) => {
        if (!(event.key in MOVES)) return;
        const next = names.at((place + MOVES[event.key]) % names.length);
        this.choose(next);
        tabOf(next).focus();
      });
    });
    this.#mark(first);
  }

  choose(name) {
    this.#mark(name);
    inTurn(() => this.show(this.#model.state));
  }

  /** Bring a control into view, wherever it is. */
  reveal(control) {
    const name = control.closest('[role="tabpanel"]').id;
    this.#panels[name].reveal?.(control);
    control.closest("details")?.setAttribute("open", "");
    this.choose(name);
    inTurn(() => control.focus());
  }

  show(state) {
    const isAboutRules = !["gains", "tuning"].includes(this.#chosen);
    byId("locked").hidden = !isAboutRules || state.system.is_editable;
    for (const name of Object.keys(this.#panels)) byId(name).inert = state.is_tuning && name !== "tuning";
    return this.#panels[this.#chosen].show(state);
  }

  #mark(chosen) {
    this.#chosen = chosen;
    for (const name of Object.keys(this.#panels)) {
      tabOf(name).setAttribute("aria-selected", name === chosen);
      tabOf(name).tabIndex = name === chosen ? 0 : -1;
      byId(name).hidden = name !== chosen;
    }
  }
}
