// The field for a label: a searchable list of classes, or a number. Reviewers and the lead both use it.

import { controlFor } from "./controls.js";
import { confirm, confirmNumber } from "./dialogs.js";
import { fill, h } from "./dom.js";
import { readNumber } from "./numbers.js";
import { state } from "./state.js";
import { inWords, percent, title } from "./words.js";

/** `read()` resolves to `{label, isNew}`, or to null if the person did not confirm it. It throws where there is none. */
export function labelField({ probabilities = {}, earlier = null, mayName = false }) {
  const { target } = state.model;
  return target.kind === "continuous" ? numberField(target, earlier) : classField(state.model, probabilities, earlier, mayName);
}

function numberField(target, earlier) {
  const onDraft = ({ problem }) => (field.form.querySelector(":scope > .problem").textContent = problem ?? "");
  function onSend(number) {
    field.value = number;
    field.form.requestSubmit();
  }
  const { element, field, show } = controlFor({ ...target, question: `${title(target.name)}.` }, { earlier, onDraft, onSend });
  show({});
  async function read() {
    const label = readNumber(field.value);
    return (await confirmNumber(target, label)) ? { label } : null;
  }
  return { element: [element, field], field, read };
}

/** Without case, accents and what parts words. A sign is kept, so that A+ is not A-. */
function wordsOf(text) {
  const plain = text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  return plain.split(/[\s_/(),]+|(?<=[\p{L}\d])[-.](?=\p{L})/u).filter(Boolean);
}

/** A class is chosen for the reviewer only if they typed its name, or if it alone fits what they typed. */
function classField({ target, new_classes: named, none_of_these: none }, probabilities, earlier, mayName) {
  const probabilityOf = (label) => (Object.hasOwn(probabilities, label) ? probabilities[label] : -1);
  const labels = [...new Set([...target.values, ...named])].toSorted((a, b) => probabilityOf(b) - probabilityOf(a));
  const classes = [...labels, ...(none ? [none] : [])].map((label) => ({ label, probability: probabilityOf(label === none ? "" : label), words: wordsOf(label) }));
  const field = h("input", { type: "search", autocomplete: "off", maxlength: 80, oninput: narrow, onkeydown });
  const list = h("select", { size: Math.min(classes.length + 1, 7), "aria-label": title(target.name), onkeydown });
  const found = h("small.muted", { role: "status" });

  function narrow() {
    const typed = wordsOf(field.value);
    const fitting = classes.filter(({ words }) => typed.every((start) => words.some((word) => word.startsWith(start))));
    const exact = fitting.filter(({ words }) => words.join(" ") === typed.join(" "));
    const option = ({ label, probability }) => h("option", { value: label }, inWords(label), probability >= 0 && ` (${percent(probability)})`);
    const isNew = mayName && none && typed.length > 0 && !exact.length;
    fill(list, [...new Set([...exact, ...fitting])].map(option), isNew && h("option", { value: "" }, `New class: “${field.value.trim()}”`));
    list.selectedIndex = exact.length === 1 || fitting.length === 1 ? 0 : -1;
    const hint = mayName && none ? " For a new class, type its name and choose it from the list." : "";
    found.textContent = (fitting.length ? `${fitting.length} of ${classes.length}.` : "No class has that name.") + hint;
  }

  function onkeydown(event) {
    const move = event.target === field && { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (move) list.selectedIndex = Math.min(Math.max(list.selectedIndex + move, 0), list.length - 1);
    else if (event.key === "Enter") field.form.requestSubmit();
    else if (event.target === list && /^\S$/u.test(event.key)) return field.focus(); // The list's own search would guess.
    else return;
    event.preventDefault();
  }

  async function read() {
    if (list.selectedIndex < 0) throw new Error(list.length ? "Choose one from the list, by click or arrow key." : "Nothing was saved. Check the spelling.");
    if (list.value) return { label: list.value };
    const [label, text] = [field.value.trim(), "Everyone can then choose it, and the model learns it."];
    return (await confirm({ heading: `Add the class “${label}”?`, text, yes: "Add it", no: "Go back" })) ? { label, isNew: true } : null;
  }

  narrow();
  if (earlier !== null) list.value = earlier;
  return { element: [h("label", {}, "Search", field), list, found], field, read };
}
