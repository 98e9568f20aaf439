// The closed loop: one response beside the original's, and the verdicts.

import { Refusal, report } from "./api.js";
import { byId, html } from "./dom.js";
import { extent, framesIn } from "./frame.js";
import { STYLES, drawLines } from "./lines.js";
import { compare } from "./table.js";
import { Verdicts } from "./verdicts.js";

const HEIGHT = 200;
const RUNAWAY = 3; // times the original's range. What goes farther leaves the chart, and does not flatten the rest.

function rangeOf(lines) {
  if (lines.disturbance) return extent(lines.disturbance[1], 0.05);
  const [low, high] = extent([...(lines.reference?.[1] ?? []), ...lines.original[1]]);
  const [least, most] = extent(lines.edited[1].concat(low, high));
  const room = RUNAWAY * (high - low);
  return extent([Math.max(least, low - room), Math.min(most, high + room)], 0.05);
}

export class LoopViewer {
  #model;
  #frames = framesIn(byId("responses"), HEIGHT);
  #verdicts;
  #shown = "";
  #isFetching = false;

  constructor(model) {
    const { scenario } = model.about;
    this.#model = model;
    this.#verdicts = new Verdicts(model);
    byId("loop-title").append(` on ${scenario.name}`);
    byId("notes").append(...scenario.notes.map((note) => html("li", {}, note)));
    byId("case").append(...Object.entries(scenario.cases).map(([name, title]) => new Option(title, name)));
    byId("case").addEventListener("change", () => this.show());
    byId("loop").hidden = false;
  }

  suspend(isSuspended) {
    this.#verdicts.suspend(isSuspended);
  }

  /** It does not wait for the response, so that a slow plant holds up no edit. */
  show() {
    this.#verdicts.show();
    this.#catchUp().catch(report);
  }

  get #wanted() {
    return `${this.#model.state.revision} ${byId("case").value}`;
  }

  /** One response at a time, until the last one is that of the model as it stands. */
  async #catchUp() {
    if (this.#isFetching) return;
    this.#isFetching = true;
    try {
      while (this.#shown !== this.#wanted) {
        const wanted = this.#wanted;
        const { revision } = this.#model.state;
        byId("response").setAttribute("aria-busy", true);
        const answer = await this.#fetch();
        if (answer) this.#draw(answer, revision);
        this.#shown = wanted;
      }
      byId("response").setAttribute("aria-busy", false);
      this.#verdicts.start();
    } finally {
      this.#isFetching = false;
    }
  }

  async #fetch() {
    try {
      const answer = await this.#model.ask("response", { case: byId("case").value });
      byId("response-complaint").textContent = "";
      byId("response").hidden = false;
      return answer;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      byId("response-complaint").textContent = `No response: ${error.message}`;
      byId("response").hidden = true;
      return null;
    }
  }

  #draw({ panels, figures, margins }, revision) {
    this.#verdicts.knowMargins(revision, margins);
    this.#frames(panels.length).forEach((frame, place) => {
      const panel = panels[place];
      drawLines(frame, {
        x: { label: panel.x_label, range: extent((panel.lines.edited ?? panel.lines.disturbance)[0]) },
        y: { label: panel.y_label, range: rangeOf(panel.lines) },
        lines: Object.entries(panel.lines).map(([name, [x, y]]) => ({
          name,
          x,
          y,
          isHeld: panel.is_held,
          ...STYLES[name],
        })),
      });
    });
    compare(byId("figures"), "This response", figures);
  }
}
