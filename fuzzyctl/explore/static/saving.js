// The form that saves the edited model as a new file.

import { Refusal, inTurn } from "./api.js";
import { byId, complain } from "./dom.js";

export class Saving {
  #model;
  #checkApplied;
  #revision = null;
  #suggested = "";
  #last = null;

  /** `checkApplied()` throws a Refusal if a field holds text that is not the model's. */
  constructor(model, checkApplied) {
    this.#model = model;
    this.#checkApplied = checkApplied;
    byId("save").addEventListener("submit", (event) => {
      event.preventDefault();
      inTurn(() => this.#save(byId("name").value.trim()));
    });
  }

  /** The name that was saved stays until the next edit, so that to save again, as a double click does, is harmless. */
  show({ revision, free_name: freeName, is_saved: isSaved }) {
    if (revision === this.#revision) return;
    this.#revision = revision;
    const name = byId("name");
    if (this.#last?.name === name.value.trim()) name.value = this.#last.free_name;
    else if (name.value === this.#suggested) name.value = freeName;
    this.#suggested = freeName;
    this.#showStanding(isSaved);
  }

  /** Text was typed or taken back, so what was said of the last saving no longer holds. */
  showTyping() {
    this.#showStanding(this.#model.state.is_saved);
  }

  #showStanding(isSaved) {
    const { about, state } = this.#model;
    const isUnsaved = !isSaved && state.revision !== about.original;
    this.#say(`${isUnsaved ? "Unsaved edits. " : ""}New files go to ${about.folder}. No file is ever replaced.`);
  }

  #say(message, isRefusal = false) {
    complain(byId("name"), byId("saved"), isRefusal ? message : "");
    byId("saved").textContent = message;
    byId("saved").classList.toggle("error", isRefusal);
  }

  async #save(name) {
    try {
      this.#checkApplied();
      const saved = await this.#model.ask("save", { name });
      this.#last = { name, ...saved };
      this.#model.state.is_saved = true;
      this.#say(`Saved ${saved.path}${saved.note && ` (${saved.note})`}`);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.#say(`Not saved: ${error.message}`, true);
    }
  }
}
