// Building elements. Text only ever becomes a text node, so no name in a user's file can act as markup.

export const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

let nComplaints = 0;

/** A place beside some controls, in which to say what is wrong with them. */
export const newComplaint = () => html("p", { class: "error", role: "alert", id: `complaint-${nComplaints++}` });

/** Say in `place` what is wrong with an input. An empty message clears it. */
export function complain(input, place, message) {
  input.setAttribute("aria-invalid", message !== "");
  place.textContent = message;
}

/** A control under its caption. */
export function labelled(caption, control, kind = "") {
  return html("label", { class: `field ${kind}` }, html("span", {}, caption), control);
}

/** Give a select these [value, text] pairs, and leave it alone if it has them. */
export function offer(select, options) {
  const isSame = ([value, text], place) =>
    select.options[place].value === String(value) && select.options[place].label === text;
  if (select.length === options.length && options.every(isSame)) return;
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
}

export const byPlace = (names) => names.map((name, place) => [place, name]);

/**
 * One row for each key, made by `create` where none of `rows` is its own, and with its `element` in `parent`.
 *
 * A row that stays keeps its focus and whatever was typed in it. One edit renames, adds or deletes, but only one of
 * those, so rows go by their places if their number is the same, and else by their keys.
 */
export function reconciled(parent, rows, keys, create) {
  let kept = rows;
  if (rows.length !== keys.length) {
    const byKey = new Map();
    for (const row of rows) byKey.set(row.key, [...(byKey.get(row.key) ?? []), row]);
    kept = keys.map((key) => byKey.get(key)?.shift() ?? create());
    for (const gone of [...byKey.values()].flat()) gone.element.remove();
    let next = parent.firstElementChild;
    for (const { element } of kept) {
      if (element === next) next = next.nextElementSibling;
      else parent.insertBefore(element, next);
    }
  }
  kept.forEach((row, place) => Object.assign(row, { key: keys[place], place }));
  return kept;
}

const withControl = (event, key) => (event.ctrlKey || event.metaKey) && event.key.toLowerCase() === key;
export const isUndo = (event) => withControl(event, "z") && !event.shiftKey;
export const isRedo = (event) => (withControl(event, "z") && event.shiftKey) || withControl(event, "y");
export const isSave = (event) => withControl(event, "s");
