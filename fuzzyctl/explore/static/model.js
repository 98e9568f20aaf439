// This tab's model. The server holds it and its history, and the page shows whatever state the server last gave.

import { post } from "./api.js";

const KEY = "fuzzyctl-explore-tab";

/** The tab's name is stored only while its page is away, so a reload keeps it, and a duplicate gets one of its own. */
function storeName(name) {
  try {
    const before = sessionStorage.getItem(KEY);
    sessionStorage.setItem(KEY, name);
    return before ?? "";
  } catch {
    return ""; // The browser may forbid storage. A reload then goes on from the latest edits of any tab.
  }
}

export class Model {
  #viewers = [];

  static async open() {
    const model = new Model(await post("open", { tab: storeName("") }));
    addEventListener("pagehide", () => storeName(model.about.tab));
    addEventListener("pageshow", () => storeName(""));
    return model;
  }

  constructor({ state, ...about }) {
    this.about = about;
    this.state = state;
  }

  get system() {
    return this.state.system;
  }

  get variables() {
    return [...this.system.inputs, ...this.system.outputs];
  }

  /** Each has `show(state)`, and may have `suspend(isSuspended)`, which is called before and after a change. */
  watch(...viewers) {
    this.#viewers.push(...viewers);
  }

  /** About the revision that is shown, unless the question names another. The answer is null if that is gone. */
  ask(topic, question = {}) {
    return post(topic, { tab: this.about.tab, revision: this.state.revision, ...question });
  }

  /** It throws a Refusal, and changes nothing, if the edit is impossible. Those of one `gesture` are undone together. */
  edit(edit, gesture = "") {
    return this.change("edit", { edit, gesture });
  }

  /** Ask for anything whose answer is a new state. */
  async change(topic, question) {
    const suspend = (isSuspended) => this.#viewers.forEach((viewer) => viewer.suspend?.(isSuspended));
    suspend(true);
    try {
      await this.show(await this.ask(topic, question));
    } finally {
      suspend(false);
    }
  }

  async show(state = this.state) {
    this.state = state;
    await Promise.all(this.#viewers.map((viewer) => viewer.show(state)));
  }
}
