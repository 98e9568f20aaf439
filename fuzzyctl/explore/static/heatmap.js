// A surface over two inputs, in colours.

import { html, svg } from "./dom.js";
import { extent } from "./frame.js";
import { rounded } from "./numbers.js";

// Five stops of viridis, which reads the same to those who are colour-blind.
const STOPS = [
  [68, 1, 84],
  [59, 82, 139],
  [33, 145, 140],
  [94, 201, 98],
  [253, 231, 37],
];
const OPAQUE = 255;

function colourAt(share) {
  const place = Math.max(0, Math.min(1, share)) * (STOPS.length - 1);
  const below = Math.min(Math.floor(place), STOPS.length - 2);
  return STOPS[below].map((channel, i) => channel + (place - below) * (STOPS[below + 1][i] - channel));
}

/** One pixel for each value, as a data URL. A null stays transparent. */
function pictureOf(rows, [low, high]) {
  const canvas = html("canvas", { width: rows[0].length, height: rows.length });
  const image = new ImageData(canvas.width, canvas.height);
  [...rows]
    .reverse()
    .flat()
    .forEach((value, pixel) => {
      if (value !== null) image.data.set([...colourAt((value - low) / (high - low)), OPAQUE], 4 * pixel);
    });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas.toDataURL();
}

function colourScale(name, values, scale) {
  if (!values.length) return [];
  const [low, high] = [Math.min(...values), Math.max(...values)].map((end) => rounded(end, 4, scale));
  if (low === high) return [html("b", {}, name), `is ${low} throughout`];
  const bar = html("i", { class: "scale" });
  bar.style.background = `linear-gradient(to right, ${STOPS.map((stop) => `rgb(${stop})`)})`;
  return [html("b", {}, name), html("span", {}, low), bar, html("span", {}, high)];
}

/** chart.x, chart.y and chart.onPick are the frame's. chart.rows has the values from the bottom up, of about `scale`. */
export function drawHeatmap(frame, { name, scale, rows, point, ...chart }) {
  const known = rows.flat().filter((value) => value !== null);
  const range = extent(known, 0, scale);
  const href = pictureOf(rows, range);
  frame.draw({
    ...chart,
    legend: colourScale(name, known, scale),
    content(toX, toY) {
      const [width, height] = [toX(chart.x.range[1]), toY(chart.y.range[0])];
      // The outermost values lie on the edges, so half of their pixels lies outside.
      const [wide, high] = [width / (rows[0].length - 1), height / (rows.length - 1)];
      const box = { x: -wide / 2, y: -high / 2, width: width + wide, height: height + high };
      return [
        svg("image", { href, preserveAspectRatio: "none", ...box }),
        svg("circle", { cx: toX(point[0]), cy: toY(point[1]), r: 5, fill: "#fff", stroke: "#000", "stroke-width": 2 }),
      ];
    },
  });
}
