// All concepts of the case that is being rated. Keys go to the one that is picked, and a value moves on to the next.

import { controlFor } from "./controls.js";
import { confirmNumber } from "./dialogs.js";
import { $, fill, h, keyHint } from "./dom.js";
import { isInputShown, isUnsent, set, state, watch } from "./state.js";
import { title } from "./words.js";

/** By concept: its element, its control, and the value that those were made for. */
let rows = new Map();

export const activeControl = () => (isInputShown(state) ? rows.get(state.picked)?.control : null);

const isOpen = (name) => !state.values.has(name) || isUnsent(state.drafts.get(name));
export const unfinished = () => state.review.concepts.find(isOpen);

function draft(name, changes) {
  const { problem, ...kept } = state.drafts.get(name) ?? {};
  set({ picked: name, drafts: new Map(state.drafts).set(name, changes ? { ...kept, ...changes } : {}) });
}

export const goTo = (name, problem) => draft(name, { problem });

async function choose(concept, value) {
  if (!isInputShown(state) || state.phase !== "ready") return;
  if (typeof value === "number" && !(await confirmNumber(concept, value))) return;
  const { concepts } = state.review;
  set({ values: new Map(state.values).set(concept.name, value), drafts: new Map(state.drafts).set(concept.name, {}) });
  set({ picked: concepts.slice(concepts.indexOf(concept.name)).find(isOpen) ?? unfinished() ?? null });
}

function rowOf(concept, value, guess) {
  const onDraft = (changes) => draft(concept.name, changes);
  const control = controlFor(concept, { guess, earlier: value, onDraft, onSend: (chosen) => choose(concept, chosen) });
  const cantTell = h(
    "button.quiet.cant-tell",
    { type: "button", "aria-pressed": String(value === null), onclick: () => choose(concept, null) },
    "Can't tell",
    keyHint("c"),
  );
  const isOwnWording = !concept.question.startsWith(`${title(concept.name)}: `);
  const heading = h("h3", { tabindex: -1 }, isOwnWording ? concept.question : title(concept.name));
  const problem = h("p.row-problem", { role: "alert" });
  const onfocusin = () => state.picked !== concept.name && set({ picked: concept.name });
  const body = h("div.entry", {}, control.element, control.footer, problem);
  const element = h("li", { class: value !== undefined && "rated", onfocusin }, heading, body, cantTell);
  return { element, control, value, heading, cantTell, problem };
}

watch(
  ({ review, values }) => [review?.number, values],
  (number, values) => {
    if (!number) return;
    const [{ concepts, guesses }, before] = [state.review, rows.number === number ? rows : new Map()];
    rows = Object.assign(new Map(), { number });
    for (const concept of state.model.concepts.filter(({ name }) => concepts.includes(name))) {
      const [kept, value] = [before.get(concept.name), values.get(concept.name)];
      const guess = Object.hasOwn(guesses, concept.name) && guesses[concept.name];
      rows.set(concept.name, kept && kept.value === value ? kept : rowOf(concept, value, guess));
      if (kept && kept.value !== value) kept.element.replaceWith(rows.get(concept.name).element);
    }
    if (!before.size) fill($("rows"), [...rows.values()].map(({ element }) => element));
    $("guesses-label").hidden = !Object.keys(guesses).length;
  },
);

watch(
  ({ drafts, picked, showsGuesses }) => [rows, drafts, picked, showsGuesses],
  (rows, drafts, picked, showsGuesses) => {
    for (const [name, { element, control, cantTell, problem }] of rows) {
      control.show(drafts.get(name) ?? {});
      problem.textContent = drafts.get(name)?.problem ?? "";
      element.classList.toggle("picked", name === picked);
      cantTell.dataset.key = name === picked ? "c" : "";
    }
    for (const note of $("rows").querySelectorAll(".guess")) note.hidden = !showsGuesses;
  },
);

function focusPicked() {
  const row = rows.get(state.picked);
  if (!state.review || row?.element.contains(document.activeElement)) return;
  (row ? (!row.control.hasChoices && row.control.field) || row.heading : $("save")).focus({ preventScroll: true });
  (row?.element ?? $("save")).scrollIntoView({ block: "nearest" });
}

// It waits until the rest of the page is drawn, since a hidden element takes no focus.
watch(({ picked }) => [rows, picked], () => queueMicrotask(focusPicked));

document.addEventListener("keydown", (event) => {
  const { review, picked } = state;
  if (!review || event.target.closest("#stage, #adjust, dialog")) return;
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (event.key === "Escape" && picked) draft(picked, null);
  if (!step) return;
  event.preventDefault();
  const position = picked ? review.concepts.indexOf(picked) : review.concepts.length;
  set({ picked: review.concepts[Math.max(position + step, 0)] ?? null });
});
