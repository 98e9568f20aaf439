// Figures of the edited controller beside the original's.

import { html } from "./dom.js";
import { tidied } from "./numbers.js";

const ABSENT = "–";

/** `original` and `edited` hold texts by the name of their row. */
export function compare(table, title, { original, edited }) {
  const rows = Object.keys({ ...original, ...edited }).map((name) =>
    html(
      "tr",
      {},
      html("th", { scope: "row" }, name),
      html(
        "td",
        { class: name in edited && edited[name] !== original[name] ? "differs" : "" },
        tidied(edited[name] ?? ABSENT),
      ),
      html("td", {}, tidied(original[name] ?? ABSENT)),
    ),
  );
  const heads = [title, "Edited", "Original"].map((text) => html("th", { scope: "col" }, text));
  table.replaceChildren(html("thead", {}, html("tr", {}, ...heads)), html("tbody", {}, ...rows));
}
