// The panel that tunes the model. The result is one more edit, which can be undone.

import { Refusal, inTurn, report, sleep } from "./api.js";
import { announce } from "./controls.js";
import { byId, html } from "./dom.js";
import { tidied } from "./numbers.js";

const POLL = 200; // ms
const UNTUNABLE = "This controller can only be tuned in a loop: start again with --scenario.";
const NO_SEARCH = "This kind of controller has no search space, so it cannot be tuned.";

const inputsNamed = (name) => [...byId("tune").elements[name]];

function base64Of(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split("base64,")[1] ?? "");
    reader.onerror = () => reject(new Refusal(`${file.name} cannot be read; choose it again.`));
    reader.readAsDataURL(file);
  });
}

export class TuningPanel {
  #model;
  #checkApplied;
  #isFollowing = false;
  #tunedRevision = null;

  /** `checkApplied()` throws a Refusal if a field holds text that is not the model's. */
  constructor(model, checkApplied) {
    this.#model = model;
    this.#checkApplied = checkApplied;
    byId("tune-goal").addEventListener("change", (event) => {
      if (event.target === byId("table")) byId("tune").elements.goal.value = "table";
      this.show(model.state);
    });
    byId("tune").addEventListener("submit", (event) => {
      event.preventDefault();
      inTurn(() => this.#start());
    });
    byId("stop").addEventListener("click", () => inTurn(() => this.#poll("stop")));
  }

  show({ freedoms, is_tuning: isTuning, revision }) {
    const goals = Object.keys(freedoms);
    const { goal } = byId("tune").elements;
    byId("tune").hidden = !goals.length;
    byId("untunable").hidden = goals.length > 0;
    byId("untunable").textContent = this.#model.about.scenario ? NO_SEARCH : UNTUNABLE;
    for (const radio of inputsNamed("goal")) radio.parentElement.hidden = !goals.includes(radio.value);
    byId("table").hidden = !goals.includes("table");
    if (goals.length && !goals.includes(goal.value)) goal.value = goals[0];
    for (const box of inputsNamed("free")) box.parentElement.hidden = !freedoms[goal.value]?.includes(box.value);
    byId("tune-options").disabled = isTuning;
    byId("start").setAttribute("aria-disabled", isTuning);
    if (!isTuning && document.activeElement === byId("stop")) byId("start").focus();
    for (const id of ["stop", "progress", "elapsed"]) byId(id).hidden = !isTuning;
    if (revision !== this.#tunedRevision) this.#say("");
    if (isTuning) this.#follow().catch(report);
  }

  #say(summary, changes = []) {
    this.#tunedRevision = this.#model.state.revision;
    byId("tuned").textContent = tidied(summary);
    byId("tuned-changes").replaceChildren(...changes.map((line) => html("li", {}, tidied(line))));
  }

  async #table() {
    const [file] = byId("table").files;
    const most = this.#model.about.max_table_bytes;
    if (!file) throw new Refusal("choose a file, such as a .csv, with a column for each input and output.");
    if (file.size > most) throw new Refusal(`the page takes a table of ${most / 1e6} MB; use fuzzyctl tune --table.`);
    return { name: file.name, content: await base64Of(file) };
  }

  async #start() {
    if (this.#model.state.is_tuning) return;
    const free = inputsNamed("free")
      .filter((box) => box.checked && !box.parentElement.hidden)
      .map((box) => box.value);
    this.#say("");
    byId("tune-complaint").textContent = "";
    try {
      this.#checkApplied();
      const table = byId("tune").elements.goal.value === "table" ? await this.#table() : null;
      this.#showProgress({ share: 0, seconds: 0 });
      await this.#model.show(
        await this.#model.ask("tune", { tuning: { free, table, is_quick: byId("quick").checked } }),
      );
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      byId("tune-complaint").textContent = `Not tuned: ${error.message}`;
    }
  }

  async #follow() {
    if (this.#isFollowing) return;
    this.#isFollowing = true;
    try {
      while (this.#model.state.is_tuning) {
        await sleep(POLL);
        await new Promise((resolve, reject) => inTurn(() => this.#poll("tuning").then(resolve, reject)));
      }
    } finally {
      this.#isFollowing = false;
    }
  }

  /** Until the first candidates are done, which may have to be compiled, the bar has no value. */
  #showProgress({ share, seconds }) {
    if (share) byId("progress").value = share;
    else byId("progress").removeAttribute("value");
    byId("elapsed").textContent =
      `${share ? `${Math.floor(100 * share)}% of the budget` : "Preparing"}, ${Math.floor(seconds)} s`;
  }

  async #poll(topic) {
    if (!this.#model.state.is_tuning) return;
    const answer = await this.#model.ask(topic);
    if (answer.stage === "running") return this.#showProgress(answer);
    await this.#model.show(answer.state);
    if (answer.stage === "failed") byId("tune-complaint").textContent = `Not tuned: ${answer.error}`;
    if (answer.stage === "stopped") this.#say("Stopped. Nothing was changed.");
    if (answer.stage === "done") {
      this.#say(`Tuned: ${answer.summary}.`, answer.changes);
      announce("Tuned. Undo takes it back.");
    }
  }
}
