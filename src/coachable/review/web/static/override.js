// The dialog for the reviewer's own label: a searchable list of classes, or a number.

import { decide, remindOfUnsent } from "./actions.js";
import { controlFor } from "./controls.js";
import { confirmNumber, onSubmit } from "./dialogs.js";
import { $, fill, h } from "./dom.js";
import { readNumber } from "./numbers.js";
import { state } from "./state.js";
import { inWords, percent, ranked, title } from "./words.js";

export function override() {
  const { review, model: { target } } = state;
  if (state.phase === "working" || remindOfUnsent()) return;
  async function save(label) {
    if (typeof label === "number" && !(await confirmNumber(target, label))) return;
    $("relabel").close();
    decide(review, label);
  }
  const { element, field, read } = target.kind === "continuous" ? numberField(target, save) : classField(target, review.prediction);
  $("relabel-title").textContent = `${title(target.name)}: your own decision`;
  fill($("relabel-field"), element);
  onSubmit("relabel", async () => save(read()));
  $("relabel").showModal();
  field.focus();
}

function numberField(target, onSend) {
  const onDraft = ({ problem }) => ($("relabel").querySelector(".problem").textContent = problem ?? "");
  const { element, field } = controlFor({ ...target, question: `${title(target.name)}.` }, { onDraft, onSend });
  return { element: [element, field], field, read: () => readNumber(field.value) };
}

/** Without case, accents and what parts words. A sign is kept, so that A+ is not A-. */
function wordsOf(text) {
  const plain = text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  return plain.split(/[\s_/(),]+|(?<=[\p{L}\d])[-.](?=\p{L})/u).filter(Boolean);
}

/** A class is chosen for the reviewer only if they typed its name, or if it alone fits what they typed. */
function classField(target, prediction) {
  const classes = ranked(prediction).map(([label, probability]) => ({ label, probability, words: wordsOf(label) }));
  const field = h("input", { type: "search", autocomplete: "off", oninput: narrow, onkeydown });
  const list = h("select", { size: Math.min(classes.length, 8), "aria-label": title(target.name), onkeydown });
  const found = h("small.muted", { role: "status" });

  function narrow() {
    const typed = wordsOf(field.value);
    const fitting = classes.filter(({ words }) => typed.every((start) => words.some((word) => word.startsWith(start))));
    const named = fitting.filter(({ words }) => words.join(" ") === typed.join(" "));
    const option = ({ label, probability }) => h("option", { value: label }, `${inWords(label)} (${percent(probability)})`);
    fill(list, [...new Set([...named, ...fitting])].map(option));
    list.selectedIndex = named.length === 1 || fitting.length === 1 ? 0 : -1;
    found.textContent = fitting.length ? `${fitting.length} of ${classes.length}, the likeliest first` : "No class has that name.";
  }

  function onkeydown(event) {
    const move = event.target === field && { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (move) list.selectedIndex = Math.min(Math.max(list.selectedIndex + move, 0), list.length - 1);
    else if (event.key === "Enter") field.form.requestSubmit();
    else if (event.target === list && /^\S$/u.test(event.key)) return field.focus(); // The list's own search would guess.
    else return;
    event.preventDefault();
  }

  function read() {
    if (list.selectedIndex < 0) throw new Error(list.length ? "Choose one from the list, by click or arrow key." : "Nothing was saved. Check the spelling.");
    return list.value;
  }

  narrow();
  return { element: [h("label", {}, "Search", field), list, found], field, read };
}
