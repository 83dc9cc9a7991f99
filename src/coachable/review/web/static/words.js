// Numbers and values as a person reads them.

export const count = (number) => number.toLocaleString("en");
export function amount(number) {
  if (Math.abs(number) >= 1e6) return number.toFixed(0);
  return String(Number(number.toPrecision(Math.abs(number) < 100 ? 3 : 6)));
}
export const spaced = (name) => name.replaceAll("_", " ");
export const title = (name) => spaced(name).replace(/^has /, "").replace(/^./, (first) => first.toUpperCase());

export function percent(probability) {
  if (probability > 0.995) return ">99%";
  return probability < 0.005 ? "<1%" : `${Math.round(100 * probability)}%`;
}

export function inWords(value) {
  if (value === null) return "can't tell";
  if (Array.isArray(value)) return value.map(spaced).join(", ") || "none";
  return typeof value === "number" ? amount(value) : spaced(value);
}

/** A change of a probability in points, or of a number as it is. Empty where it rounds to nothing. */
export function change(by, isProbability) {
  const size = isProbability ? Math.round(100 * Math.abs(by)) : Number(Math.abs(by).toPrecision(2));
  return size < 1e-6 ? "" : `${by > 0 ? "+" : "−"}${size}`;
}

/** A bare number is no name for a label: "rating 4". */
export function labelName(label, target) {
  return Number.isNaN(Number(label)) ? inWords(label) : `${spaced(target.name)} ${inWords(label)}`;
}

/** A bare row number is no name for a case. */
export const caseName = (name) => (/^\d+$/.test(name) ? `Case ${name}` : name);
