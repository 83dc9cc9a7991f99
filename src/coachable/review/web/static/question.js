// One question, with the control that fits its kind.

import { $, fill, h, keyButton, keyHint } from "./dom.js";
import { amount, inWords, percent, spaced } from "./words.js";

/** `guess` is the model's own answer, or null where it is hidden. `earlier` is the answer that this one replaces. */
export function showQuestion(concept, { guess, earlier, onAnswer }) {
  const unsure = h("input", { type: "checkbox", "data-key": "u" });
  const answer = (value) => onAnswer({ concept: concept.name, value, unsure: value !== null && unsure.checked });
  const isDigits = concept.kind === "categorical" && concept.values.every(digitOf);
  const values = isDigits ? concept.values.toSorted((a, b) => digitOf(a) - digitOf(b)) : concept.values;
  const control = { multilabel: ticks, continuous: number }[concept.kind] ?? choices;
  fill(
    $("question-body"),
    h("h2", { id: "question-text", tabindex: -1 }, concept.question),
    control({ ...concept, values }, guess, earlier?.value, answer),
    h(
      "div.row.spread",
      {},
      h("label.check", { title: "The answer you then give counts half." }, unsure, "I'm unsure", keyHint("u")),
      keyButton("button.quiet", "c", "Can't tell", () => answer(null)),
    ),
  );
}

export function showNoQuestion(text) {
  fill($("question-body"), h("h2.muted", { id: "question-text", tabindex: -1 }, text));
}

/** A digit, written out or not, is its own key: pressing 2 must never mean "one". */
function keysOf(values) {
  const digits = values.map(digitOf);
  return digits.some(Boolean) ? digits : values.map((_, index) => (index > 8 ? null : String(index + 1)));
}

const DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"];
const digitOf = (value) => /^\d$/.exec(DIGITS.includes(value.toLowerCase()) ? DIGITS.indexOf(value.toLowerCase()) : value)?.[0];

function guessNote(guess, value) {
  const isGuessed = guess && [guess.value].flat().includes(value);
  return isGuessed && h("small.guess", {}, `model ${percent(guess.probabilities[value])}`);
}

function choices(concept, guess, earlier, answer) {
  const keys = keysOf(concept.values);
  const isScale = concept.kind === "ordinal" && concept.values.every((value) => value.length < 5);
  const option = (value, index) =>
    h(
      "button.option",
      { "data-key": keys[index], "aria-current": value === earlier && "true", onclick: () => answer(value) },
      keys[index] !== value && keyHint(keys[index]),
      h("span.value", {}, spaced(value)),
      guessNote(guess, value),
    );
  const group = { role: "group", "aria-labelledby": "question-text" };
  return h(isScale ? "div.options.scale" : "div.options", group, concept.values.map(option));
}

function ticks(concept, guess, earlier, answer) {
  const keys = keysOf(concept.values);
  const box = (value, index) => h("input", { type: "checkbox", "data-key": keys[index], checked: earlier?.includes(value) });
  const boxes = concept.values.map(box);
  const ticked = () => concept.values.filter((_, index) => boxes[index].checked);
  const send = keyButton("button.send", "enter", "", () => answer(ticked()));
  const relabel = () => (send.firstChild.textContent = ticked().length ? "Send these" : "None of these");
  const option = (value, index) =>
    h("label.option", {}, keyHint(keys[index]), h("span.value", {}, spaced(value)), guessNote(guess, value), boxes[index]);
  relabel();
  const group = { role: "group", "aria-labelledby": "question-text", onchange: relabel };
  return h("div.options", group, concept.values.map(option), send);
}

function number(concept, guess, earlier, answer) {
  const input = numberInput({ "aria-labelledby": "question-text", "aria-describedby": "typical", value: earlier });
  const onsubmit = (event) => {
    event.preventDefault();
    answer(input.valueAsNumber);
  };
  return h(
    "form.number",
    { onsubmit },
    h("div.row", {}, input, h("button.send", {}, "Send", keyHint("enter"))),
    h("p.row.spread", { id: "typical" }, typical(concept), guess && h("small.guess", {}, `model ${inWords(guess.value)}`)),
  );
}

export const numberInput = (attributes) => h("input", { type: "number", step: "any", required: true, ...attributes });

export const typical = ({ mean, std }) => h("small.muted", {}, `Typically ${amount(mean - std)} to ${amount(mean + std)}`);
