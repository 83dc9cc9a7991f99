// The control for a value of one concept. It keeps no state and uses no fixed id, so a screen can hold many.
//
// `show(draft)` draws what is entered and not yet sent, which the control reports through `onDraft(changes)`.
// `takes(key, target)` says whether a key is part of an answer, and `press(key, event)` then handles it.

import { h, keyHint } from "./dom.js";
import { choicesOf, readNumber, scaleInWords } from "./numbers.js";
import { exact, inWords, percent, spaced } from "./words.js";

/** `guess` is the model's own answer, if any. `earlier` is the value that this answer would replace. */
export function controlFor(concept, { guess, earlier, onDraft, onSend }) {
  const control = { multilabel: ticks, continuous: number }[concept.kind] ?? choices;
  return control(concept, guess, earlier, onDraft, onSend);
}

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

/** A few typical pictures of a value, or else one text. They are no part of the choice's name. */
function examplesOf(concept, value) {
  const previews = (concept.examples?.[value] ?? []).map(({ preview }) => preview);
  const pictures = previews.filter(({ picture }) => picture).map(({ picture }) => h("img", { src: picture, alt: "" }));
  const text = !pictures.length && previews[0]?.text && h("q", { title: previews[0].text }, previews[0].text);
  return (pictures.length > 0 || text) && h("span.examples", { "aria-hidden": "true" }, pictures, text);
}

/** A key chooses at once, unless it could be the start of another: 1 waits for Enter where there is a 10. */
function choices(concept, guess, earlier, onDraft, onSend) {
  const options = keyed(concept);
  const isScale = concept.kind === "ordinal" && concept.values.every((value) => value.length < 5);
  const button = ({ value, key }) =>
    h(
      "button.option",
      { type: "button", "aria-current": value === earlier && "true", onclick: () => onSend(value) },
      key !== value && keyHint(key),
      h("span.value", {}, spaced(value)),
      examplesOf(concept, value),
      guessNote(guess, value),
    );
  const buttons = options.map(button);
  const list = h(isScale ? "div.options.scale" : "div.options", group(concept), buttons);
  const startingWith = (text) => options.filter(({ key, value }) => key?.startsWith(text) || value.startsWith(text));
  let typed = "";

  function advice(text, chosen) {
    if (chosen) return `Press Enter for ${spaced(chosen.value)}, or go on typing.`;
    return startingWith(text).some(({ key }) => key) ? `Typed ${text}. Go on typing.` : `No choice has the key ${text}. Press Esc.`;
  }

  function press(key, event) {
    event.preventDefault();
    const text = key === "backspace" ? typed.slice(0, -1) : key === "enter" ? typed : typed + key.replace(",", ".");
    const chosen = options.find((option) => option.key === text);
    if (chosen && (key === "enter" || (key !== "backspace" && startingWith(text).length === 1))) return onSend(chosen.value);
    onDraft(text ? { typed: text, problem: advice(text, chosen) } : { typed: undefined });
    list.focus({ preventScroll: true });
  }

  return {
    element: list,
    show(draft) {
      typed = draft.typed ?? "";
      buttons.forEach((button, index) => button.classList.toggle("typed", options[index].key === typed));
    },
    takes(key, target) {
      if (key === "enter") return Boolean(typed) && !target.matches("a, button");
      if (key === "-") return !typed && startingWith("-").length > 0;
      return isDigit(key) || (Boolean(typed) && [".", ",", "backspace"].includes(key));
    },
    press,
  };
}

/** "None" has a key of its own, so that a stray Enter never sends it. */
function ticks(concept, guess, earlier, onDraft, onSend) {
  const options = keyed(concept).map(({ value, key }) => ({ value, key: isDigit(key) && key }));
  const boxes = options.map(() => h("input", { type: "checkbox" }));
  const ticked = () => concept.values.filter((value) => boxes[options.findIndex((o) => o.value === value)].checked);
  const onchange = () => onDraft({ ticks: JSON.stringify(ticked()) === JSON.stringify(earlier ?? []) ? undefined : ticked() });
  const option = ({ value, key }, index) =>
    h("label.option", {}, keyHint(key), h("span.value", {}, spaced(value)), examplesOf(concept, value), guessNote(guess, value), boxes[index]);
  const list = h("div.options", { ...group(concept), onchange }, options.map(option));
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
    show(draft) {
      const shown = draft.ticks ?? earlier ?? [];
      boxes.forEach((box, index) => (box.checked = shown.includes(options[index].value)));
      send.replaceChildren(...(shown.length ? ["Send these", keyHint("enter")] : ["None of these", keyHint("n")]));
    },
    takes: (key, target) => isDigit(key) || (key === "enter" ? !target.matches("a, button") : key === "n" && !ticked().length),
    press,
  };
}

/** A text field, since a browser's number field drops a decimal comma and lets the wheel change the value. */
function number(concept, guess, earlier, onDraft, onSend) {
  const { scale } = concept;
  const before = earlier == null ? "" : String(earlier);
  const field = h("input", {
    "aria-label": `${concept.question} A number, ${scaleInWords(scale)}.`,
    autocomplete: "off",
    inputmode: scale.lowest < 0 ? "text" : "decimal", // A phone's decimal pad has no minus.
    oninput: () => onDraft({ typed: field.value === before ? undefined : field.value }),
    onkeydown(event) {
      if (event.key !== "Enter" || event.defaultPrevented) return;
      event.preventDefault();
      submit();
    },
  });
  function submit() {
    try {
      onSend(readNumber(field.value));
    } catch (error) {
      onDraft({ problem: error.message });
    }
  }
  const choice = (value) =>
    h(
      "button.option",
      { type: "button", "aria-current": value === earlier && "true", onclick: () => onSend(value) },
      h("span.value", {}, exact(value)),
    );
  const sample = (value) => examplesOf(concept, value) && h("small.muted", {}, examplesOf(concept, value), value);
  const few = choicesOf(scale).map(choice);
  const hint = h("small.muted", {}, `${scale.estimated ? "Training values:" : "From"} ${scaleInWords(scale)}`);

  return {
    element: h(
      "div.number",
      {},
      few.length > 0 && h("div.options.scale", group(concept), few),
      h("div.samples", {}, Object.keys(concept.examples ?? {}).toSorted((a, b) => a - b).map(sample)),
      h("p.row.spread", {}, hint, guess && h("small.guess", {}, `model ${inWords(guess.value)}`)),
    ),
    footer: h("div.row", {}, field, h("button.send", { type: "button", onclick: submit }, "Send", keyHint("enter"))),
    field,
    hasChoices: few.length > 0,
    show({ typed = before }) {
      if (field.value === typed) return;
      field.value = typed;
      if (field.matches(":focus") && typed === before) field.select(); // The next number replaces it.
    },
    takes(key, target) {
      const start = target === field ? field.value.slice(0, field.selectionStart) : field.value;
      if (key === "-") return (scale.lowest < 0 && start === "") || /e$/i.test(start);
      return key === "enter" ? !target.matches("a, button") : /^[\d.,]$/.test(key);
    },
    press(key, event) {
      if (event.target === field) return;
      field.focus(); // The browser then types the key into it.
      if (field.value === before) field.select();
      if (key === "enter") {
        event.preventDefault();
        submit();
      }
    },
  };
}
