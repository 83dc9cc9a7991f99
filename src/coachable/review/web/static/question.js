// The card with the question that is being asked.

import { answer, draft, pick, undo } from "./actions.js";
import { controlFor } from "./controls.js";
import { $, fill } from "./dom.js";
import { askedConcept, isInputShown, isUnsent, state, watch } from "./state.js";

let control = null;

export const activeControl = () => (isInputShown(state) ? control : null);

watch(
  (state) => [state.review, state.picked, askedConcept(state)],
  (review, picked, concept) => {
    $("case").hidden = !review;
    control = null;
    if (!review) return;
    const earlier = review.answers.find((given) => given.concept === concept?.name);
    const usual = review.advice.status === "ask" ? `Question ${review.answers.length + 1}` : "Optional question";
    const chosen = earlier ? "Change your answer" : "Your choice";
    $("question-heading").textContent = concept ? (picked ? chosen : usual) : "Questions";
    $("question-text").textContent = concept?.question ?? (review.decision === null ? "No question is left." : "This review is closed.");
    $("question-text").classList.toggle("muted", !concept);
    $("question-body").hidden = !concept;
    if (concept) ask(concept, !earlier && review.prediction.concepts[concept.name], earlier?.value);
    $("dialogue").scrollTop = 0;
  },
);

function ask(concept, guess, earlier) {
  const onDraft = (changes) => draft(concept.name, changes);
  control = controlFor({ ...concept, examples: state.examples[concept.name] }, { guess, earlier, onDraft, onSend: (value) => answer(concept, value) });
  fill($("question-control"), control.element);
  fill($("question-send"), control.footer);
  $("question-control").scrollTop = 0;
  $("examples-choice").hidden = !$("question-control").querySelector(".examples");
}

watch(
  ({ showsExamples }) => [showsExamples],
  (showsExamples) => $("question").classList.toggle("without-examples", !showsExamples),
);

watch(
  (state) => [control, state.drafts.get(askedConcept(state)?.name), state.picked, state.showsGuesses],
  (control, entered = {}, picked, showsGuesses) => {
    control?.show(entered);
    $("unsure").checked = Boolean(entered.unsure);
    $("question-problem").textContent = entered.problem ?? "";
    $("back").hidden = !picked && !isUnsent(entered);
    $("back").firstChild.textContent = isUnsent(entered) ? "Discard" : "Back";
    for (const note of $("question").querySelectorAll(".guess")) note.hidden = !showsGuesses;
  },
);

watch(
  (state) => [state.review, control, isInputShown(state)],
  (review, control, isShown) => {
    $("question-body").disabled = !isShown;
    // A phone's keyboard would cover the choices.
    const field = isShown && !control?.hasChoices && control?.field;
    if (review) (field || $("question-text")).focus({ preventScroll: !state.picked });
    if (field) field.select();
  },
);

watch(
  ({ review, lastDecision }) => [review, lastDecision],
  (review, lastDecision) => {
    $("undo").disabled = !review?.can_undo && !lastDecision;
    $("undo").firstChild.textContent = lastDecision && lastDecision.number !== review?.number ? "Undo last decision" : "Undo";
  },
);

const asked = () => askedConcept(state);
$("unsure").onchange = () => draft(asked().name, { unsure: $("unsure").checked });
$("cant-tell").onclick = () => answer(asked(), null);
$("back").onclick = () => (isUnsent(state.drafts.get(asked().name)) ? draft(asked().name, null) : pick(null));
$("undo").onclick = undo;
