// The case on which the verdict fails, between the bounds that it had to keep.

import { byId } from "./dom.js";
import { extent, framesIn } from "./frame.js";
import { STYLES, colourOf, drawLines } from "./lines.js";
import { tidied } from "./numbers.js";

const HEIGHT = 200;
const RUNAWAY = 3; // times the range of the bounds and the start. What goes farther leaves the chart.
const EARLY = 0.1; // the share of a run that counts as its start
const NEAR = 1; // times the response's range
const BAND = "settling band";

const values = (curves) => curves.flatMap(([, , y]) => y);

/** Beside a settling band, a bound that the response stays far from would only flatten the chart. */
function nearBounds({ lines, bounds }) {
  if (!bounds.some(([name]) => name === BAND)) return bounds;
  const [low, high] = extent(values(lines), NEAR);
  return bounds.filter(([name, , [level]]) => name === BAND || (low <= level && level <= high));
}

function rangeOf(lines, bounds) {
  const all = values([...lines, ...bounds]);
  if (!bounds.length) return extent(all, 0.05);
  const early = lines.flatMap(([, , y]) => y.slice(0, Math.ceil(EARLY * y.length)));
  const [low, high] = extent([...values(bounds), ...early]);
  const [least, most] = extent(all);
  const room = RUNAWAY * (high - low);
  return extent([Math.max(least, low - room), Math.min(most, high + room)], 0.05);
}

export class FailingCase {
  #frames = framesIn(byId("failing-charts"), HEIGHT);
  #shown = null;

  /** With null, there is none. While a verdict `isAwaited` its room is kept, so that the charts below stand still. */
  show(failing, isAwaited) {
    byId("failing").classList.toggle("blank", isAwaited);
    if (!isAwaited) byId("failing").hidden = !failing;
    if (!failing || failing === this.#shown) return;
    this.#shown = failing;
    byId("failing-title").textContent = `Where it fails: ${failing.requirement}`;
    byId("failing-caption").textContent = tidied(failing.caption);
    this.#frames(failing.charts.length).forEach((frame, place) => {
      const chart = failing.charts[place];
      const bounds = nearBounds(chart);
      const range = chart.y_range ?? rangeOf(chart.lines, bounds);
      const deadline = chart.deadline === null ? [] : [["settling time", [chart.deadline, chart.deadline], range]];
      const styleOf = (name, order) =>
        name === "reference" ? STYLES.reference : { colour: colourOf(name === "response" ? 0 : order) };
      drawLines(frame, {
        x: {
          label: chart.x_label,
          range: extent([...chart.lines[0][1], chart.deadline]),
          isLogarithmic: chart.is_logarithmic,
        },
        y: { label: chart.y_label, range },
        lines: [
          ...[...bounds, ...deadline].map(([name, x, y]) => ({
            name,
            x,
            y,
            ...(name === BAND ? STYLES.band : STYLES.bound),
          })),
          ...chart.lines.map(([name, x, y], order) => ({ name, x, y, isHeld: chart.is_held, ...styleOf(name, order) })),
        ],
      });
    });
  }
}
