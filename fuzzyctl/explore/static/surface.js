// The control surface of one output, over one input or two.

import { byId, byPlace, offer } from "./dom.js";
import { Frame, extent } from "./frame.js";
import { drawHeatmap } from "./heatmap.js";
import { STYLES, drawLines } from "./lines.js";
import { rounded, widthOf } from "./numbers.js";

const HEIGHT = 270;
const NONE = "";

export class Surface {
  /** By their places, the output and the inputs. `up` is null over one input. */
  axes = { output: 0, across: 0, up: null };
  #frame = new Frame(HEIGHT);
  #sizes = "";
  #onPick;

  /** `onChange()` is called when other axes are chosen, and `onPick(input, value)` at a click. */
  constructor(onChange, onPick) {
    this.#onPick = onPick;
    byId("surface").append(this.#frame.element);
    const [output, across, up] = Object.keys(this.axes).map((axis) => byId(`surface-${axis}`));
    for (const select of [output, across, up]) {
      select.addEventListener("change", () => {
        if (up.value === across.value) up.value = select === across ? this.axes.across : NONE;
        this.axes = {
          output: Number(output.value),
          across: Number(across.value),
          up: up.value === NONE ? null : Number(up.value),
        };
        onChange();
      });
    }
  }

  /** When variables come or go, it starts again over inputs that have sets, as far as there are any. */
  fit({ inputs, outputs }) {
    const sizes = `${inputs.length} ${outputs.length}`;
    if (sizes !== this.#sizes) {
      const [across, up = null] = [...inputs.keys()].sort((a, b) => !inputs[a].terms.length - !inputs[b].terms.length);
      this.axes = { output: 0, across, up };
    }
    this.#sizes = sizes;
    const [ofInputs, ofOutputs] = [inputs, outputs].map((side) => byPlace(side.map((variable) => variable.name)));
    for (const [axis, options] of Object.entries({
      output: ofOutputs,
      across: ofInputs,
      up: [[NONE, "nothing else"], ...ofInputs],
    })) {
      offer(byId(`surface-${axis}`), options);
      byId(`surface-${axis}`).value = this.axes[axis] ?? NONE;
    }
  }

  /** `inputAxes` has a { label, range } for each input. */
  show({ surface, outputs }, { point, across, up, output }, inputAxes) {
    const { name, range, fallback } = outputs[output];
    const scale = widthOf(range);
    const gap = fallback.value === null ? fallback.words : `${rounded(fallback.value, 6, scale)}, ${fallback.words}`;
    byId("surface-note").textContent = [
      point.length > (up === null ? 1 : 2) ? "Other inputs are held where they stand." : "",
      surface.values.flat().includes(null) ? `It is blank where no rule fires. There ${name} is ${gap}.` : "",
    ]
      .join(" ")
      .trim();
    if (up === null) {
      const original = surface.original
        ? [{ name: "original", x: surface.across, y: surface.original, ...STYLES.original }]
        : [];
      drawLines(this.#frame, {
        x: inputAxes[across],
        y: { label: name, range: extent([...(surface.original ?? []), ...surface.values], 0.05, scale) },
        lines: [...original, { name: "edited", x: surface.across, y: surface.values, ...STYLES.edited }],
        hasLegend: original.length > 0,
        marks: [{ at: point[across], ...STYLES.reference }],
        onPick: (value) => this.#onPick(across, value),
      });
      return;
    }
    drawHeatmap(this.#frame, {
      name,
      scale,
      x: inputAxes[across],
      y: inputAxes[up],
      rows: surface.values,
      point: [point[across], point[up]],
      onPick: (first, second) => {
        this.#onPick(across, first);
        this.#onPick(up, second);
      },
    });
  }
}
