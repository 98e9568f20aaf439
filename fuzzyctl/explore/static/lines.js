// Charts of lines.

import { html, svg } from "./dom.js";
import { rounded, widthOf } from "./numbers.js";

const PALETTE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b6b6b", "#8c6d31"];
const MAX_IN_LEGEND = 12;

export const STYLES = {
  reference: { colour: "#1c2430", look: "dashed" },
  original: { colour: "#e6b566", look: "original" },
  edited: { colour: PALETTE[0] },
  disturbance: { colour: PALETTE[2] },
  band: { colour: "#00754f", look: "bound" },
  bound: { colour: "#b03022", look: "bound" },
};

export const colourOf = (place) => PALETTE[place % PALETTE.length];
export const coloured = (curves, look) => curves.map((curve, place) => ({ ...curve, colour: colourOf(place), look }));

/** A null among the values leaves a gap. */
function path(line, toX, toY) {
  const commands = [];
  let isDown = false;
  line.x.forEach((x, i) => {
    const isKnown = x !== null && line.y[i] !== null;
    if (isKnown) {
      const [across, up] = [toX(x).toFixed(1), toY(line.y[i]).toFixed(1)];
      if (line.stems) commands.push(`M${across} ${toY(0)}V${up}m-3 0h6`);
      else if (!isDown) commands.push(`M${across} ${up}`);
      else commands.push(line.isHeld ? `H${across}V${up}` : `L${across} ${up}`);
    }
    isDown = isKnown;
  });
  return commands.join("");
}

/** The area down to the line's lower edge, or else down to 0. */
function area(line, toX, toY) {
  const floor = line.lower ?? line.x.map(() => 0);
  const ring = { x: [...line.x, ...[...line.x].reverse()], y: [...line.y, ...[...floor].reverse()] };
  return svg("path", {
    d: `${path(ring, toX, toY)}Z`,
    fill: line.colour,
    opacity: line.look === "faint" ? 0.08 : 0.25,
  });
}

function drawn(line, toX, toY) {
  const edge = (y) =>
    svg(
      "path",
      { d: path({ ...line, y }, toX, toY), class: `curve ${line.look ?? ""}`, stroke: line.colour },
      svg("title", {}, line.name),
    );
  const isShaded = (line.isFilled || line.lower) && !line.stems;
  return [...(isShaded ? [area(line, toX, toY)] : []), edge(line.y), ...(line.lower ? [edge(line.lower)] : [])];
}

function legendEntry(line) {
  const swatch = html("i");
  swatch.style.background = line.colour;
  return html("span", {}, swatch, line.name);
}

/**
 * chart.x, chart.y, chart.onPick and chart.onScaled are the frame's. chart.marks: upright lines, each { at, colour, look }.
 * chart.lines: each { name, x, y, colour }, and any of lower, look, stems, isHeld and isFilled. chart.note: below it.
 */
export function drawLines(frame, { lines, marks = [], hasLegend = true, note = "", ...chart }) {
  const upright = marks
    .filter((mark) => mark.at !== null)
    .map((mark) => ({
      ...mark,
      name: rounded(mark.at, 6, widthOf(chart.x.range)),
      x: [mark.at, mark.at],
      y: chart.y.range,
    }));
  const named = [...new Map(lines.map((line) => [`${line.colour} ${line.name}`, line])).values()];
  frame.draw({
    ...chart,
    legend: [...(hasLegend && named.length <= MAX_IN_LEGEND ? named.map(legendEntry) : []), note],
    content: (toX, toY) => [...lines, ...upright].flatMap((line) => drawn(line, toX, toY)),
  });
}
