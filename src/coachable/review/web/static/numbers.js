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

/** The even steps of a concept whose values are numbers, if it has any. Means of ratings offer the whole ones. */
function gridOf({ kind, values, scale }) {
  if (kind === "ordinal") {
    const levels = values.map(Number);
    const isRun = levels.every((level, index) => Number.isInteger(level) && level === levels[0] + index);
    return isRun && { lowest: levels[0], highest: levels.at(-1), step: 1 };
  }
  if (!scale) return false;
  const { lowest, highest, step, estimated } = scale;
  const isWhole = !estimated && [lowest, highest].every(Number.isInteger) && highest - lowest > 1;
  return (step || isWhole) && { lowest, highest, step: step ?? 1 };
}

function stepsOf({ lowest, highest, step }) {
  const length = Math.round((highest - lowest) / step) + 1;
  const rounded = (number) => (Math.abs(number) < step / 1e6 ? 0 : Number(number.toPrecision(12)));
  return length > MOST_CHOICES ? [] : Array.from({ length }, (_, index) => rounded(lowest + index * step));
}

/**
 * The numbers to lay out as buttons, where they are few enough. Concepts with the same steps get the same layout,
 * so that a number stays in its place from one question to the next.
 */
export function choicesOf(concept, others) {
  const own = gridOf(concept);
  if (!own || !stepsOf(own).length) return [];
  const isAlike = (grid) => grid && grid.step === own.step && stepsOf(grid).some((number) => isOnScale(number, own));
  const alike = [own, ...others.map(gridOf).filter(isAlike)];
  const shared = stepsOf({ step: own.step, lowest: Math.min(...alike.map((grid) => grid.lowest)), highest: Math.max(...alike.map((grid) => grid.highest)) });
  return shared.length ? shared : stepsOf(own);
}

export function scaleInWords({ lowest, highest, step, estimated }) {
  const range = `${estimated ? "roughly " : ""}${exact(lowest)} to ${exact(highest)}`;
  return step ? `${range} in steps of ${exact(step)}` : range;
}
