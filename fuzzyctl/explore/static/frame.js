// The frame of a chart: its scales, ticks and labels. It is drawn again whenever its width changes.

import { html, svg } from "./dom.js";
import { rounded } from "./numbers.js";

const MARGIN = { left: 58, right: 14, top: 6, bottom: 34 };
const PIXELS_PER_TICK = { x: 80, y: 36 };
const LABEL_HEIGHT = 15; // pixels of the bottom margin
const MIN_TICKS = 3;
const LARGEST = 1e20; // A signal that has gone farther has overflowed, and sets no scale.
const FARTHEST = 1e5; // pixels; browsers drop a path that goes much farther

function ticks([low, high], count) {
  const rough = (high - low) / Math.max(count, MIN_TICKS);
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * ([1, 2, 5].find((factor) => decade * factor >= 0.75 * rough) ?? 10);
  const first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, i) => (first + i) * step);
}

/** Each as [value, text]. The values of an axis that `isLogarithmic` are powers of ten. */
function labelledTicks({ range, isLogarithmic }, count) {
  const found = ticks(range, count);
  return isLogarithmic
    ? found.filter(Number.isInteger).map((power) => [power, rounded(10 ** power)])
    : found.map((tick) => [tick, rounded(tick, 6)]);
}

function scale([low, high], from, to) {
  return (value) => Math.max(-FARTHEST, Math.min(FARTHEST, from + ((value - low) / (high - low)) * (to - from)));
}

/** The range of some values, without the nulls, and wider at each end by a share of itself. Beside `scale` it is no sliver. */
export function extent(values, padding = 0, scale = 0) {
  const known = values.filter((value) => value !== null && Math.abs(value) < LARGEST);
  if (!known.length) return [0, 1];
  const [low, high] = [known.reduce((a, b) => Math.min(a, b)), known.reduce((a, b) => Math.max(a, b))];
  const size = Math.max(Math.abs(low), Math.abs(high), scale);
  const room = high - low > 1e-9 * size ? padding * (high - low) : 0.1 * size || 1;
  return [low - room, high + room];
}

/** A function that gives so many frames within `parent`, and removes any others. */
export function framesIn(parent, height) {
  const frames = [];
  return (count) => {
    while (frames.length < count) frames.push(new Frame(height));
    for (const spare of frames.splice(count)) spare.element.remove();
    parent.append(...frames.map((frame) => frame.element).filter((element) => !element.isConnected));
    return frames;
  };
}

export class Frame {
  element = html("div", { class: "chart" });
  #height;
  #chart = null;
  #width = 0;

  constructor(height) {
    this.#height = height;
    // To ask for the width at each drawing would lay out the whole page once for each chart.
    new ResizeObserver(([{ contentRect }]) => {
      if (contentRect.width === this.#width) return;
      this.#width = contentRect.width;
      requestAnimationFrame(() => this.#render());
    }).observe(this.element);
  }

  /**
   * chart.x, chart.y: { label, range }, and x may be `isLogarithmic` or `isNamedAbove`. chart.legend: the elements below it.
   * chart.content(toX, toY): the elements within it, given the functions from values to pixels.
   * chart.onPick(x, y): called, if given, with the values at a click.
   * chart.onScaled(toX, toY): called, if given, with the functions from values to pixels of the whole element.
   */
  draw(chart) {
    this.#chart = chart;
    this.#render();
  }

  #render() {
    this.#width ||= this.element.clientWidth;
    if (!this.#chart || !this.#width) return;
    const { x, y, legend, content } = this.#chart;
    const width = this.#width - MARGIN.left - MARGIN.right;
    const height = this.#height - MARGIN.top - MARGIN.bottom + (x.isNamedAbove ? LABEL_HEIGHT : 0);
    const [toX, toY] = [scale(x.range, 0, width), scale(y.range, height, 0)];
    const text = (words, anchor, place) => svg("text", { "text-anchor": anchor, ...place }, words);
    const area = svg(
      "g",
      { transform: `translate(${MARGIN.left} ${MARGIN.top})` },
      ...labelledTicks(x, width / PIXELS_PER_TICK.x).flatMap(([tick, words]) => [
        svg("line", { class: "grid", x1: toX(tick), x2: toX(tick), y2: height }),
        text(words, "middle", { x: toX(tick), y: height + 14 }),
      ]),
      ...labelledTicks(y, height / PIXELS_PER_TICK.y).flatMap(([tick, words]) => [
        svg("line", { class: "grid", x2: width, y1: toY(tick), y2: toY(tick) }),
        text(words, "end", { x: -5, y: toY(tick) + 4 }),
      ]),
      ...(x.isNamedAbove ? [] : [text(x.label, "middle", { x: width / 2, y: height + 29 })]),
      text(y.label, "middle", { transform: `translate(${11 - MARGIN.left} ${height / 2}) rotate(-90)` }),
      svg("svg", { width, height }, ...content(toX, toY)),
      ...(this.#chart.onPick ? [this.#picker(width, height)] : []),
    );
    const picture = svg("svg", { height: this.#height, role: "img", "aria-label": `${y.label} over ${x.label}` }, area);
    this.element.replaceChildren(picture, html("div", { class: "legend" }, ...legend));
    this.#chart.onScaled?.(
      (value) => MARGIN.left + toX(value),
      (value) => MARGIN.top + toY(value),
    );
  }

  #picker(width, height) {
    const { x, y, onPick } = this.#chart;
    const cover = svg("rect", { class: "pickable", width, height, fill: "transparent" });
    cover.addEventListener("click", (event) => {
      const box = cover.getBoundingClientRect();
      const valueAt = ([low, high], share) => low + share * (high - low);
      const [across, up] = [(event.clientX - box.left) / box.width, (box.bottom - event.clientY) / box.height];
      onPick(valueAt(x.range, across), valueAt(y.range, up));
    });
    return cover;
  }
}
