// Numbers and values as a person reads them.

export const count = (number) => number.toLocaleString("en");
export const counted = (number, unit) => `${count(number)} ${unit}${number === 1 ? "" : "s"}`;
export const exact = (number) => String(number).replace(/^-/, "−");
export function amount(number) {
  if (Math.abs(number) >= 1e6) return exact(number.toFixed(0));
  return exact(Number(number.toPrecision(Math.abs(number) < 100 ? 3 : 6)));
}
export const spaced = (name) => name.replaceAll("_", " ");

/** Only a plain word gets a capital: pH and p53 stay as they are. */
export const title = (name) =>
  spaced(name).replace(/^has /, "").replace(/^[a-zà-ÿ](?=[a-zà-ÿ]*(\s|$))/, (first) => first.toUpperCase());

export function percent(probability) {
  if (probability > 0.995) return ">99%";
  return probability < 0.005 ? "<1%" : `${Math.round(100 * probability)}%`;
}

export function inWords(value) {
  if (value === null) return "can't tell";
  if (Array.isArray(value)) return value.map(spaced).join(", ") || "none";
  return typeof value === "number" ? amount(value) : spaced(value);
}

/** What a person entered is not rounded. */
export const asSaid = (value) => (typeof value === "number" ? exact(value) : inWords(value));

/** The likeliest first. An object's own order will not do, since it puts keys that are numbers first. */
export const ranked = ({ probabilities }) => Object.entries(probabilities).sort((a, b) => b[1] - a[1]);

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

/** The whole team's progress, in the same words on every page. */
export function progressInWords({ cases, done, second_opinions: waiting, disputed }) {
  const open = [waiting > 0 && `${count(waiting)} for a second opinion`, disputed > 0 && `${count(disputed)} disputed`];
  return [`${count(done)} of ${count(cases)} done`, ...open.filter(Boolean)].join(", ");
}

/** The classes share what "none of these" leaves. Its key is empty, since no class has that name. */
export function withNone({ probabilities, none_of_these: none }) {
  return Object.fromEntries([...Object.entries(probabilities).map(([label, share]) => [label, share * (1 - none)]), ...(none > 0 ? [["", none]] : [])]);
}
