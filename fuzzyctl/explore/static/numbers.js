// Numbers as they are shown. A file's stand-in for infinity is ∞, and a rounding error is 0.

const FAR = 1e30;
const ROUNDING = 1e-12; // of a scale
const TYPED_DIGITS = 14; // A number with more was computed, and not typed.
const SHOWN_DIGITS = 6;

/** A number to so many significant digits, without trailing zeros. `scale` is the size of what it was computed from. */
export function rounded(value, digits = 4, scale = 0) {
  if (Math.abs(value) >= FAR) return value > 0 ? "∞" : "-∞";
  const number = Math.abs(value) < ROUNDING * scale ? 0 : Number(value.toPrecision(digits));
  const isExtreme = number !== 0 && (Math.abs(number) < 1e-4 || Math.abs(number) >= 1e7);
  return isExtreme ? number.toExponential().replace("e+", "e") : String(number);
}

/** For a field: all the digits of a number that someone typed, and the first few of any other. */
export function exact(value, scale = 0) {
  const wasTyped = Number(value.toPrecision(TYPED_DIGITS)) === value;
  return rounded(value, wasTyped ? TYPED_DIGITS : SHOWN_DIGITS, scale);
}

/** The nearest multiple of `grain`, without the binary noise of decimals. */
export const onGrid = (value, grain) => rounded(Math.round(value / grain) * grain, 12);

/** The same for the numbers within a sentence of the server's. */
export function tidied(text) {
  return text.replace(/\b1e\+30\b/g, "∞").replace(/(?<![\w.])-?\d(\.\d+)?e-(1[5-9]|[2-9]\d|\d{3})\b/g, "0");
}

export const widthOf = ([low, high]) => high - low;
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
