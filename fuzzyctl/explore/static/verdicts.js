// The verdicts on the edited controller and the original. Each comes as a first look, and then in full.
// A verdict is kept under its revision, so that none is ever shown for another.

import { Refusal, sleep } from "./api.js";
import { typing, unapplied } from "./controls.js";
import { byId, html } from "./dom.js";
import { FailingCase } from "./failing.js";
import { tidied } from "./numbers.js";
import { compare } from "./table.js";

const PAUSE = 400; // ms after an edit. The full verdict waits, so that a run of edits is not slowed by it.
const TITLES = { edited: "With your edits", original: "Original" };
const SHORT = {
  waiting: "Checking…",
  open: "Nothing missed so far",
  passes: "Passes",
  fails: "Does not pass",
  behind: "No verdict yet",
};
const WAITING = { status: "waiting", is_full: false, headline: SHORT.waiting, covers: "", requirements: [] };
const BEHIND = {
  ...WAITING,
  status: "behind",
  headline: "No verdict on text that is not applied.",
  covers: "Press Enter to apply it, or Escape to take it back.",
};

export class Verdicts {
  #model;
  #judged = new Map();
  #margins = new Map();
  #failing = new FailingCase();
  #started = null;
  #isSuspended = false;
  #looking = Promise.resolve();
  #drawn = [];

  constructor(model) {
    this.#model = model;
    typing.addEventListener("change", () => this.show());
  }

  /** While an edit is on its way, the last verdict is not that of what the page shows. */
  suspend(isSuspended) {
    this.#isSuspended = isSuspended;
    this.show();
  }

  /** Those of a response, which serve until a verdict has its own. */
  knowMargins(revision, { edited, original }) {
    this.#margins = new Map([
      [revision, edited],
      [this.#model.about.original, original],
    ]);
    this.show();
  }

  /** Judge the model as it stands. */
  async start() {
    const { revision } = this.#model.state;
    if (revision === this.#started) return;
    this.#started = revision;
    // One first look at a time. On a slow plant, a run of edits would otherwise pile them up.
    this.#looking = this.#looking.then(() => this.#complete("first_look", revision));
    await this.#looking;
    await sleep(PAUSE);
    await this.#complete("verdict", revision);
  }

  show() {
    const revisions = { original: this.#model.about.original, edited: this.#model.state.revision };
    if (revisions.edited !== this.#started) this.#started = null;
    const each = (part) => ({ original: part("original"), edited: part("edited") });
    const stale = this.#isSuspended ? WAITING : unapplied().length ? BEHIND : null;
    const judged = each((name) => (name === "edited" && stale ? null : this.#judged.get(revisions[name])));
    const verdicts = each((name) => judged[name]?.verdict ?? (name === "edited" && stale ? stale : WAITING));
    const margins = each(
      (name) => this.#judged.get(revisions[name])?.margins ?? this.#margins.get(revisions[name]) ?? {},
    );
    const drawn = [verdicts.edited, verdicts.original, this.#margins, revisions.edited];
    if (drawn.every((part, place) => part === this.#drawn[place])) return;
    this.#drawn = drawn;
    for (const [name, { status, is_full: isFull, headline, covers }] of Object.entries(verdicts)) {
      const box = byId(`verdict-${name}`);
      Object.assign(box.dataset, { status, full: isFull });
      box.replaceChildren(
        html("h3", {}, TITLES[name]),
        html("p", { class: "headline" }, tidied(headline)),
        html("p", { class: "hint" }, tidied(covers)),
      );
    }
    Object.assign(byId("readout-verdict"), { hidden: false, textContent: SHORT[verdicts.edited.status] });
    byId("readout-verdict").dataset.status = verdicts.edited.status;
    this.#failing.show(judged.edited?.failing, !judged.edited);
    const findings = (name) =>
      Object.fromEntries(
        verdicts[name].requirements.map(([title, status, finding]) => [title, `${status}: it ${finding}.`]),
      );
    compare(byId("margins"), "Margins", margins);
    compare(
      byId("scores"),
      "Held-out cases",
      each((name) => verdicts[name].figures ?? {}),
    );
    compare(byId("requirements"), "Requirement", each(findings));
  }

  /** Fetch one stage of both verdicts, unless a newer edit has come. */
  async #complete(topic, revision) {
    const { original } = this.#model.about;
    for (const own of [revision, original]) {
      while (revision === this.#model.state.revision && this.#lacks(own, topic)) {
        const judged = await this.#fetch(topic, own); // It is null if an edit cut it short.
        if (judged && this.#lacks(own, topic)) this.#judged.set(own, judged);
        for (const old of this.#judged.keys())
          if (old !== original && old !== this.#model.state.revision) this.#judged.delete(old);
        this.show();
      }
    }
  }

  #lacks(revision, topic) {
    const judged = this.#judged.get(revision);
    return !judged || (topic === "verdict" && !judged.verdict.is_full);
  }

  async #fetch(topic, revision) {
    try {
      return await this.#model.ask(topic, { revision });
    } catch (error) {
      const headline = error instanceof Refusal ? "Does not pass: it could not be checked." : "No verdict.";
      return { verdict: { ...WAITING, status: "fails", is_full: true, headline, covers: error.message } };
    }
  }
}
