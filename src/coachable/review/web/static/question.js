// The card with the question that is being asked: one concept, or the concepts of a panel together.

import { answer, answerTogether, pick, undo } from "./actions.js";
import { controlFor } from "./controls.js";
import { $, fill, h, keyHint } from "./dom.js";
import { enlarge, exampleValues } from "./examples.js";
import { formFor } from "./form.js";
import { askedConcepts, canAnswer, draft, isUnsent, state, watch } from "./state.js";
import { title } from "./words.js";

let control = null;
let asked = [];

export const activeControl = () => (canAnswer(state) ? control : null);

watch(
  ({ review, picked, model }) => [review, picked, model],
  (review, picked) => {
    $("case").hidden = !review;
    [control, asked] = [null, askedConcepts(state)];
    if (!review) return;
    const [concept, isPanel] = [asked[0], asked.length > 1];
    const earlier = review.answers.find((given) => given.concept === concept?.name);
    const usual = review.advice.status === "ask" ? `Question ${review.answers.length + 1}` : "Optional question";
    const chosen = earlier ? "Change your answer" : "Your choice";
    const none = review.decision === null ? "No question is left." : "This review is closed.";
    $("question-heading").textContent = concept ? (picked ? chosen : usual + (state.model.is_priced ? ` · price ${review.question.cost}` : "")) : "Questions";
    $("question-text").textContent = isPanel ? `${title(review.question.panel)}: what are the results?` : (concept?.question ?? none);
    $("question-text").classList.toggle("muted", !concept);
    [$("question-body").hidden, $("question-options").hidden] = [!concept, isPanel];
    if (!concept) return;
    control = isPanel ? askTogether(review) : ask(concept, !earlier && review.prediction.concepts[concept.name], earlier?.value);
    fill($("question-control"), control.element);
    fill($("question-send"), control.footer);
    $("question-control").scrollTop = 0;
    $("examples-choice").hidden = !exampleValues(concept).length;
  },
);

function ask(concept, guess, earlier) {
  const onDraft = (changes) => draft(concept.name, changes);
  return controlFor(concept, { guess, earlier, onDraft, onSend: (value) => answer(concept, value) });
}

function askTogether({ prediction }) {
  const onclick = () => form.read().then((values) => values && answerTogether(values));
  const footer = h("button.send", { type: "button", onclick }, "Send all", keyHint("enter"));
  const form = formFor(asked, { saved: {}, guesses: prediction.concepts, submit: footer });
  return { ...form, footer };
}

watch(
  ({ showsExamples }) => [showsExamples],
  (showsExamples) => $("question").classList.toggle("without-examples", !showsExamples),
);

watch(
  ({ drafts, picked, showsGuesses }) => [control, drafts, picked, showsGuesses],
  (control, drafts, picked, showsGuesses) => {
    const entry = (asked.length === 1 && drafts.get(asked[0].name)) || {};
    control?.show(asked.length > 1 ? drafts : entry);
    $("unsure").checked = Boolean(entry.unsure);
    $("question-problem").textContent = entry.problem ?? "";
    $("back").hidden = !picked && !hasUnsent();
    $("back").firstChild.textContent = hasUnsent() ? "Discard" : "Back";
    $("back").dataset.key = asked.length > 1 ? "" : "escape";
    for (const note of $("question").querySelectorAll(".guess")) note.hidden = !showsGuesses;
  },
);

watch(
  (state) => [state.review, control, canAnswer(state)],
  (review, control, isAble) => {
    $("question-body").disabled = !isAble;
    if (!review) return;
    $("question-text").focus({ preventScroll: !state.picked });
    if (isAble && (control?.field || asked.length > 1)) control.focus();
  },
);

watch(
  ({ review, lastDecision, onlyLooks }) => [review, lastDecision, onlyLooks],
  (review, lastDecision, onlyLooks) => {
    $("undo").disabled = onlyLooks || (!review?.can_undo && !lastDecision);
    $("undo").firstChild.textContent = lastDecision && lastDecision.number !== review?.number ? "Undo last decision" : "Undo";
  },
);

const hasUnsent = () => asked.some(({ name }) => isUnsent(state.drafts.get(name)));
$("unsure").onchange = () => {
  draft(asked[0].name, { unsure: $("unsure").checked });
  if (control.field) control.focus(); // What is typed next belongs in the field.
};
$("cant-tell").onclick = () => answer(asked[0], null);
$("enlarge").onclick = () => enlarge(asked[0]);
$("back").onclick = () => (hasUnsent() ? asked.forEach(({ name }) => draft(name, null)) : pick(null));
$("undo").onclick = undo;
