// Reading a typed number, and holding it against the scale of the training data.

import { exact } from "./words.js";

const MOST_CHOICES = 13;

/** Throws an error that says what to type. A comma is a decimal mark, unless it could also group thousands. */
export function readNumber(typed) {
  const text = typed.normalize("NFKC").trim().replace("−", "-");
  if (/^[+-]?[1-9]\d{0,2},\d{3}$/.test(text)) {
    throw new Error(`${text} could be ${text.replace(",", ".")} or ${text.replace(",", "")}. Type one of those.`);
  }
  const number = /^[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?$/i.test(text) ? Number(text.replace(",", ".")) : NaN;
  if (!Number.isFinite(number)) throw new Error(text ? `“${text}” is not a number.` : "Type a number first.");
  return number;
}

/** As `Scale.holds` in schema.py. */
export function isOnScale(number, { lowest, highest, step }) {
  const slack = 1e-6 * (highest - lowest);
  const offStep = step ? number - lowest - step * Math.round((number - lowest) / step) : 0;
  return number >= lowest - slack && number <= highest + slack && Math.abs(offStep) <= slack;
}

export const isInRange = (number, scale) => isOnScale(number, { ...scale, step: null });

/** Every number of the scale, where they are few enough to choose from. Means of ratings offer the whole ones. */
export function choicesOf({ lowest, highest, step, estimated }) {
  if (!estimated && [lowest, highest].every(Number.isInteger) && highest - lowest > 1) step ??= 1;
  const length = step ? Math.round((highest - lowest) / step) + 1 : 0;
  if (length > MOST_CHOICES) return [];
  const rounded = (number) => (Math.abs(number) < step / 1e6 ? 0 : Number(number.toPrecision(12)));
  return Array.from({ length }, (_, index) => rounded(lowest + index * step));
}

export function scaleInWords({ lowest, highest, step, estimated }) {
  const range = `${estimated ? "roughly " : ""}${exact(lowest)} to ${exact(highest)}`;
  return step ? `${range} in steps of ${exact(step)}` : range;
}
