// The closed loop: one response beside the original's, and the verdicts.

import { ask, coalesced } from "./api.js";
import { byId, html } from "./dom.js";
import { Frame, extent } from "./frame.js";
import { STYLES, drawLines } from "./lines.js";
import { compare } from "./table.js";
import { Verdicts } from "./verdicts.js";

const HEIGHT = 210;
const RUNAWAY = 3; // times the original's range. What goes farther leaves the chart, and does not flatten the rest.

function rangeOf(lines) {
  if (lines.disturbance) return extent(lines.disturbance[1], 0.05);
  const [low, high] = extent([...(lines.reference?.[1] ?? []), ...lines.original[1]]);
  const [least, most] = extent(lines.edited[1].concat(low, high));
  const room = RUNAWAY * (high - low);
  return extent([Math.max(least, low - room), Math.min(most, high + room)], 0.05);
}

export class LoopViewer {
  #frames = [];
  #verdicts = new Verdicts();

  /** `currentEdits()` gives the edits to show when the user chooses another case. */
  constructor(scenario, currentEdits) {
    byId("loop-title").append(` on ${scenario.name}`);
    byId("notes").append(...scenario.notes.map((note) => html("li", {}, note)));
    byId("case").append(...Object.entries(scenario.cases).map(([name, title]) => new Option(title, name)));
    byId("case").addEventListener("change", coalesced(async () => this.show(await this.fetch(currentEdits()))));
    byId("loop").hidden = false;
  }

  async fetch(edits) {
    return { edits, ...(await ask("response", { edits, case: byId("case").value })) };
  }

  show({ edits, panels, figures, margins }) {
    this.#verdicts.start(edits, margins);
    while (this.#frames.length < panels.length) {
      this.#frames.push(new Frame(HEIGHT));
      byId("responses").append(this.#frames.at(-1).element);
    }
    for (const spare of this.#frames.splice(panels.length)) spare.element.remove();
    panels.forEach((panel, place) =>
      drawLines(this.#frames[place], {
        x: { label: panel.x_label, range: extent((panel.lines.edited ?? panel.lines.disturbance)[0]) },
        y: { label: panel.y_label, range: rangeOf(panel.lines) },
        lines: Object.entries(panel.lines).map(([name, [x, y]]) => ({ name, x, y, isHeld: panel.is_held, ...STYLES[name] })),
      }),
    );
    compare(byId("figures"), "This response", figures);
  }
}
