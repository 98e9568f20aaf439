// Fields, lists and buttons that edit the model. Each explains beside itself why an edit was refused.

import { Refusal, coalesced, inTurn } from "./api.js";
import { byId, html, isUndo, newComplaint, offer } from "./dom.js";
import { exact, onGrid } from "./numbers.js";

const STEPS = { ArrowUp: 1, ArrowDown: -1 };
const SHIFT_FACTOR = 10;
const FINE_GRAIN = 1e-6; // of a step
const MAX_EAGER_OPTIONS = 40; // A longer list is filled only when it is used, since each rule has one.

/** It sends "change" whenever text is typed, applied, refused or taken back. */
export const typing = new EventTarget();

const groupsWithText = new Set();
const passingComplaints = new Set();

/** The inputs whose text is not that of the model. */
export function unapplied() {
  return [...groupsWithText]
    .flatMap((group) => group.typed)
    .map((entry) => entry.input)
    .filter((input) => input.isConnected);
}

export function takeBackAllText() {
  for (const group of groupsWithText) group.takeBack();
}

/** Those of lists and buttons, which leave nothing behind to correct. */
export function clearPassingComplaints() {
  for (const complaint of passingComplaints) complaint.textContent = "";
  passingComplaints.clear();
}

/** If `action` is refused, `complaint` says why until the next edit. */
async function attempt(complaint, action) {
  try {
    await action();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    complaint.textContent = `Not changed: ${error.message}`;
    passingComplaints.add(complaint);
  }
}

/** A double click acts once. Its second click could otherwise delete the row that has moved up. */
export function onPress(button, complaint, action) {
  button.addEventListener("click", (event) => {
    if (event.detail <= 1) inTurn(() => button.isConnected && attempt(complaint, action));
  });
  return button;
}

/** The button that deletes a row. The focus goes on to that of a neighbour, or else to `fallback()`. */
export function deleteButton(row, complaint, fallback, action) {
  const button = html("button", { type: "button", class: "delete" }, "✕");
  return onPress(button, complaint, async () => {
    const neighbour = row.nextElementSibling ?? row.previousElementSibling;
    const hadFocus = document.activeElement === button;
    const rows = [...row.parentElement.children];
    await action();
    const next = [row, neighbour, ...rows].find((own) => own?.isConnected)?.querySelector(".delete");
    if (hadFocus) (next ?? fallback()).focus();
  });
}

export function announce(message) {
  byId("notice").textContent = message;
}

/** One field. Text that is `typed` stays until it is applied or taken back, and is `confirmed` by Enter or by leaving. */
class Entry {
  shown = "";
  isTyped = false;
  confirmed = null;
  field = null;
  #group;

  constructor(group, input) {
    this.#group = group;
    this.input = input;
    input.addEventListener("input", () => this.#markTyped());
    input.addEventListener("blur", () => this.input.value !== this.confirmed && this.#confirmTyped());
    input.addEventListener("keydown", (event) => this.#onKey(event));
  }

  /** What the model has, and the field's full name. */
  show(text, name) {
    this.shown = text;
    this.input.setAttribute("aria-label", name);
    if (!this.isTyped) this.#write(text);
  }

  /** The same for one of the server's numeric fields, which can be stepped. */
  showNumber(field, name) {
    const { value, original = null, scale = 0 } = field;
    this.field = field;
    this.show(exact(value, scale), name);
    const isChanged = original !== null && original !== value;
    this.input.classList.toggle("changed", isChanged);
    this.input.title = isChanged ? `Original: ${exact(original, scale)}` : "";
  }

  /** A text from a step or a drag, which is applied as a typed one is. */
  enter(text, gesture = "") {
    this.input.value = text;
    this.#markTyped();
    this.#confirm({ gesture, isTyped: false });
  }

  /** By so many steps, or with Shift ten times as far. */
  step(count, event) {
    const start = this.isTyped ? Number(this.input.value) : Number(this.shown);
    const { step } = this.field;
    if (Number.isFinite(start))
      this.enter(onGrid(start + count * step * (event.shiftKey ? SHIFT_FACTOR : 1), FINE_GRAIN * step));
  }

  takeBack() {
    this.isTyped = false;
    this.confirmed = null;
    this.#write(this.shown);
    this.input.removeAttribute("aria-invalid");
  }

  /** Its confirmed `text` is now the model's. Anything that was typed since then stays. */
  settle(text) {
    if (this.confirmed !== text) return;
    this.confirmed = null;
    this.input.removeAttribute("aria-invalid");
    if (this.input.value === text) this.takeBack();
  }

  #write(text) {
    const { input } = this;
    if (input.value === text) return;
    const isSelected =
      document.activeElement === input && input.selectionEnd - input.selectionStart === input.value.length;
    input.value = text;
    if (isSelected) input.select();
  }

  #markTyped() {
    this.isTyped = true;
    this.#group.update();
  }

  #confirmTyped() {
    if (this.isTyped) this.#confirm({ gesture: "", isTyped: true });
  }

  #confirm(source) {
    this.confirmed = this.input.value;
    this.#group.commit(source);
  }

  #onKey(event) {
    if (event.isComposing) return;
    if ((event.key === "Escape" || isUndo(event)) && this.#group.typed.length) this.#group.takeBack();
    else if (event.key === "Enter") this.#confirmTyped();
    else if (event.key in STEPS && this.field) this.step(STEPS[event.key], event);
    else return;
    event.preventDefault();
  }
}

/**
 * Fields that are applied together, such as the corners of one set. A refused text stays and is sent again with the
 * next, so that they can be typed in any order.
 */
export class Entries {
  entries = [];
  complaint = newComplaint();
  #apply;
  #source = null;
  #send = coalesced(() => this.#sendConfirmed());

  /** `apply(texts, { gesture, isTyped })` gets the texts by the places of their fields, and may throw a Refusal. */
  constructor(apply) {
    this.#apply = apply;
  }

  get typed() {
    return this.entries.filter((entry) => entry.isTyped);
  }

  add(tag = "input") {
    const attributes = { "aria-describedby": this.complaint.id, autocomplete: "off", spellcheck: "false" };
    this.entries.push(new Entry(this, html(tag, tag === "textarea" ? { rows: 1, ...attributes } : attributes)));
    return this.entries.at(-1);
  }

  commit(source) {
    this.#source = source;
    this.#send();
  }

  takeBack() {
    for (const entry of this.entries) entry.takeBack();
    this.complaint.textContent = "";
    this.update();
  }

  /** Take back the text, but let the reason for its refusal stand until the next edit. */
  giveUp() {
    const reason = this.complaint.textContent;
    this.takeBack();
    this.complaint.textContent = reason;
    passingComplaints.add(this.complaint);
  }

  update() {
    if (this.typed.length) groupsWithText.add(this);
    else groupsWithText.delete(this);
    typing.dispatchEvent(new Event("change"));
  }

  async #sendConfirmed() {
    const sent = this.entries
      .map((entry, place) => ({ entry, place, text: entry.confirmed }))
      .filter(({ text }) => text !== null);
    const differing = sent.filter(({ entry, text }) => text.trim() !== entry.shown);
    if (!sent.length || !this.complaint.isConnected) return;
    try {
      const texts = Object.fromEntries(differing.map(({ place, text }) => [place, text]));
      if (differing.length) await this.#apply(texts, this.#source);
      for (const { entry, text } of sent) entry.settle(text);
      this.complaint.textContent = "";
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      const standing = differing.filter(({ entry }) => entry.confirmed !== null);
      for (const { entry } of standing) entry.input.setAttribute("aria-invalid", true);
      if (standing.length) this.complaint.textContent = `Not changed: ${error.message}`;
      passingComplaints.delete(this.complaint);
      if (standing.some(({ entry }) => entry.input === document.activeElement))
        this.complaint.scrollIntoView({ block: "nearest" });
    } finally {
      this.update();
    }
  }
}

/** A field that stands alone, with its `complaint`. `apply(text)` may throw a Refusal. */
export function loneEntry(apply, tag = "input") {
  const group = new Entries((texts) => apply(texts[0]));
  return Object.assign(group.add(tag), { complaint: group.complaint });
}

/** A list. A choice that is refused goes back to the model's. */
export class Choice {
  #options = [];
  #value = "";
  #nWaiting = 0;

  /** `apply(value)` may throw a Refusal, which is explained in `complaint`. */
  constructor(apply, complaint = newComplaint()) {
    this.complaint = complaint;
    this.select = html("select", { "aria-describedby": complaint.id });
    for (const type of ["focus", "pointerdown"]) this.select.addEventListener(type, () => this.#fill(true));
    this.select.addEventListener("change", () => {
      const { value } = this.select;
      this.#nWaiting++;
      inTurn(async () => {
        try {
          if (this.select.isConnected && value !== this.#value) await attempt(complaint, () => apply(value));
        } finally {
          this.#nWaiting--;
          this.#fill();
        }
      });
    });
  }

  /** `options` are [value, text] pairs. */
  show(options, value, name) {
    this.#options = options;
    this.#value = String(value);
    this.select.setAttribute("aria-label", name);
    this.#fill();
  }

  #fill(isInUse = document.activeElement === this.select) {
    if (this.#nWaiting) return;
    const isWhole = isInUse || this.#options.length <= MAX_EAGER_OPTIONS;
    offer(this.select, isWhole ? this.#options : this.#options.filter(([value]) => String(value) === this.#value));
    this.select.value = this.#value;
  }
}
