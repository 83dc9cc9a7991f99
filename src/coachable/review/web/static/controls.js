// The control for a value of one concept. It keeps no state and uses no fixed id, so a screen can hold many.
//
// `show(draft)` draws what is entered and not yet sent, which the control reports through `onDraft(changes)`.
// `takes(key, target)` says whether a key is part of an answer, and `press(key, event)` then handles it.
// `focus()` gives it the keyboard.

import { h, keyHint } from "./dom.js";
import { examplesOf, exampleValues } from "./examples.js";
import { choicesOf, isOnScale, readNumber, scaleInWords } from "./numbers.js";
import { state } from "./state.js";
import { exact, inWords, percent, spaced } from "./words.js";

/** `guess` is the model's own answer, if any. `earlier` is the value that this answer would replace. */
export function controlFor(concept, { guess, earlier, onDraft, onSend }) {
  const control = { multilabel: ticks, continuous: number }[concept.kind] ?? choices;
  return control(concept, guess, earlier, onDraft, onSend);
}

/** The value that a draft stands for, or undefined if it has none. Throws an error for what cannot be read. */
export function entered(concept, draft = {}, earlier) {
  if (draft.typed !== undefined && concept.kind === "continuous") return readNumber(draft.typed);
  if (draft.typed) throw new Error(`Finish typing ${draft.typed}, or press Esc.`);
  return draft.ticks ?? held(draft, earlier);
}

const held = (draft, earlier) => (draft.value === undefined ? earlier : draft.value);
const markCurrent = (button, isCurrent) => (isCurrent ? button.setAttribute("aria-current", "true") : button.removeAttribute("aria-current"));
const scaleOf = (concept, cells) => h("div.options.scale", { ...group(concept), style: { "--steps": cells.length } }, cells);
const isDigit = (key) => /^\d$/.test(key);
const group = (concept) => ({ role: "group", "aria-label": concept.question, tabindex: -1 });

/** Each value with its key. An ordinal concept keeps its own order; any other is listed by key. */
function keyed({ kind, values, keys }) {
  const pairs = values.map((value, index) => ({ value, key: keys[index] }));
  return kind === "ordinal" || keys.includes(null) ? pairs : pairs.toSorted((a, b) => a.key - b.key);
}

function guessNote(guess, value) {
  const isGuessed = guess && [guess.value].flat().includes(value);
  return isGuessed && h("small.guess", {}, `model ${percent(guess.probabilities[value])}`);
}

/** A key chooses at once, unless it could be the start of another: 1 waits for Enter where there is a 10. */
function choices(concept, guess, earlier, onDraft, onSend) {
  const options = keyed(concept);
  const button = ({ value, key }) =>
    h("button.option", { type: "button", onclick: () => onSend(value) }, key !== value && keyHint(key), h("span.value", {}, spaced(value)), guessNote(guess, value));
  const buttons = options.map(button);
  const cells = options.map(({ value }, index) => h("div.choice", {}, buttons[index], examplesOf(concept, value)));
  const steps = choicesOf(concept, state.model.concepts).map((step) => cells[concept.values.map(Number).indexOf(step)] ?? h("div.choice"));
  const isScale = concept.kind === "ordinal" && concept.values.every((value) => value.length < 5);
  const list = isScale ? scaleOf(concept, steps.length ? steps : cells) : h("div.options", group(concept), cells);
  const startingWith = (text) => options.filter(({ key, value }) => key?.startsWith(text) || value.startsWith(text));
  let typed = "";

  function press(key, event) {
    event.preventDefault();
    const text = key === "backspace" ? typed.slice(0, -1) : key === "enter" ? typed : typed + key.replace(",", ".");
    const chosen = options.find((option) => option.key === text);
    if (chosen && (key === "enter" || (key !== "backspace" && startingWith(text).length === 1))) return onSend(chosen.value);
    // A single wrong key is forgotten. A longer entry stays, so that its last digit is not taken for an answer.
    if (!text) onDraft({ typed: undefined });
    else if (chosen) onDraft({ typed: text, problem: `Press Enter for ${spaced(chosen.value)}, or go on typing.` });
    else if (startingWith(text).some(({ key }) => key)) onDraft({ typed: text, problem: `Typed ${text}. Go on typing.` });
    else onDraft({ typed: typed ? text : undefined, problem: `No choice has the key ${text}.${typed && " Press Esc."}` });
    list.focus({ preventScroll: true });
  }

  return {
    element: list,
    focus: () => list.focus({ preventScroll: true }),
    show(draft) {
      typed = draft.typed ?? "";
      options.forEach(({ key, value }, index) => {
        buttons[index].classList.toggle("typed", key === typed);
        markCurrent(buttons[index], value === held(draft, earlier));
      });
    },
    takes(key, target) {
      if (key === "enter") return Boolean(typed) && !target.matches("a, button");
      if (key === "-") return !typed && startingWith("-").length > 0;
      return isDigit(key) || (Boolean(typed) && [".", ",", "backspace"].includes(key));
    },
    press,
  };
}

/** Enter sends the ticks and never changes one. "None" has a key of its own, so that a stray Enter never sends it. */
function ticks(concept, guess, earlier, onDraft, onSend) {
  const options = keyed(concept).map(({ value, key }) => ({ value, key: isDigit(key) && key }));
  const boxes = options.map(() => h("input", { type: "checkbox" }));
  const ticked = () => concept.values.filter((value) => boxes[options.findIndex((o) => o.value === value)].checked);
  let before;
  const onchange = () => onDraft({ ticks: JSON.stringify(ticked()) === JSON.stringify(before ?? []) ? undefined : ticked() });
  const cell = ({ value, key }, index) =>
    h("div.choice", {}, h("label.option", {}, keyHint(key), h("span.value", {}, spaced(value)), guessNote(guess, value), boxes[index]), examplesOf(concept, value));
  const list = h("div.options", { ...group(concept), onchange }, options.map(cell));
  const send = h("button.send", { type: "button", onclick: () => onSend(ticked()) });

  function press(key, event) {
    event.preventDefault();
    if (isDigit(key)) {
      boxes[options.findIndex((option) => option.key === key)]?.click();
      list.focus({ preventScroll: true });
    } else if (key === "enter" && !ticked().length) onDraft({ problem: "Tick what applies, or press N for none." });
    else send.click();
  }

  return {
    element: list,
    footer: send,
    focus: () => list.focus({ preventScroll: true }),
    show(draft) {
      before = held(draft, earlier);
      const shown = draft.ticks ?? before;
      boxes.forEach((box, index) => (box.checked = Boolean(shown?.includes(options[index].value))));
      send.replaceChildren(...(shown?.length ? ["Send these", keyHint("enter")] : ["None of these", keyHint("n")]));
      send.classList.toggle("none", !shown?.length);
      markCurrent(send, shown?.length === 0);
    },
    takes: (key, target) => isDigit(key) || (key === "enter" ? !target.matches("a, button") : key === "n" && !ticked().length),
    press,
  };
}

/** A text field, since a browser's number field drops a decimal comma and lets the wheel change the value. */
function number(concept, guess, earlier, onDraft, onSend) {
  const { scale } = concept;
  let before = "";
  const field = h("input", {
    "aria-label": `${concept.question} A number, ${scaleInWords(scale)}.`,
    autocomplete: "off",
    inputmode: scale.lowest < 0 ? "text" : "decimal", // A phone's decimal pad has no minus.
    onfocus: () => field.select(), // The next number replaces it.
    oninput: () => onDraft({ typed: field.value === before ? undefined : field.value }),
    onkeydown(event) {
      if (event.defaultPrevented || !["Enter", "Escape"].includes(event.key) || (event.key === "Escape" && field.closest("dialog"))) return;
      event.preventDefault();
      event.stopPropagation();
      if (event.key === "Enter") submit();
      else if (field.value === before) element.focus({ preventScroll: true });
      else onDraft({ typed: undefined });
    },
  });
  function submit() {
    try {
      onSend(readNumber(field.value));
    } catch (error) {
      onDraft({ problem: error.message });
    }
  }
  const steps = choicesOf(concept, state.model.concepts);
  const buttons = steps.map((step) =>
    h(isOnScale(step, scale) ? "button.option" : "button.option.muted", { type: "button", onclick: () => onSend(step) }, h("span.value", {}, exact(step))),
  );
  const samples = exampleValues(concept);
  const sample = (value) => h("small.sample.muted", {}, examplesOf(concept, value), value);
  const nearest = (value) => steps.toSorted((a, b) => Math.abs(a - value) - Math.abs(b - value))[0];
  const cell = (step, index) => h("div.choice", {}, buttons[index], samples.filter((value) => nearest(value) === step).slice(0, 1).map(sample));
  const hint = h("small.muted", {}, `${scale.estimated ? "Training values:" : "From"} ${scaleInWords(scale)}`);
  const element = h(
    "div.number",
    { tabindex: -1 },
    steps.length ? scaleOf(concept, steps.map(cell)) : h("div.samples", {}, samples.map(sample)),
    h("p.row.spread.hint", {}, hint, guess && h("small.guess", {}, `model ${inWords(guess.value)}`)),
  );

  return {
    element,
    footer: h("div.row", {}, field, h("button.send", { type: "button", onclick: submit }, "Send", keyHint("enter"))),
    field,
    // A phone's keyboard would cover the choices.
    focus: () => (steps.length && matchMedia("(pointer: coarse)").matches ? element : field).focus({ preventScroll: true }),
    show(draft) {
      before = String(held(draft, earlier) ?? "");
      const typed = draft.typed ?? before;
      buttons.forEach((button, index) => markCurrent(button, typed !== "" && steps[index] === Number(typed.replace(",", "."))));
      if (field.value === typed) return;
      field.value = typed;
      if (field.matches(":focus")) field.select();
    },
    takes(key, target) {
      if (key === "-") return scale.lowest < 0;
      return key === "enter" ? !target.matches("a, button") : /^[\d.,]$/.test(key);
    },
    press(key, event) {
      field.focus(); // The browser then types the key into it.
      if (key !== "enter") return;
      event.preventDefault();
      submit();
    },
  };
}
