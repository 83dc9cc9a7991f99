// The rating page: its course from case to case. The address names an earlier case while that is being corrected.

import { get, post } from "./api.js";
import { numberInAddress, send, showCase, showNoCase, showPicture } from "./case.js";
import { signIn } from "./dialogs.js";
import { $, fill } from "./dom.js";
import { formFor } from "./form.js";
import { loadModel, report } from "./frame.js";
import { useKeys } from "./keys.js";
import { canAnswer, set, state, watch } from "./state.js";
import { runStep } from "./steps.js";
import { useSuggestions } from "./suggestions.js";
import { showInputs } from "./viewer.js";
import { count } from "./words.js";

let form = null;

const step = (work) => runStep(work, recover);

async function recover(error) {
  report(error, start);
  if (error.status === 409) await open(state.review.number).catch(() => {});
  if (error.status === 404) await moveOn().catch(() => {});
}

const start = () =>
  step(async () => {
    await loadModel();
    if (!state.reviewer || state.onlyLooks) signIn({ mayLook: false, then: start });
    else await (numberInAddress() ? open(numberInAddress()) : moveOn());
  });

async function moveOn() {
  const { sheet, previous } = await post("rating/next", { reviewer: state.reviewer });
  history.replaceState(null, "", location.pathname);
  await (sheet ? show(sheet) : showNoCase({ previous }));
}

const open = async (number) => show(await get(`cases/${number}/rating`, { reviewer: state.reviewer }));
const show = (sheet) => showCase({ ...sheet, name: `case ${sheet.number}` }, { previous: sheet.previous });

async function save() {
  const values = canAnswer(state) && (await form.read());
  if (!values) return;
  step(async () => {
    const saved = await send("rating", state.review, { values, saw_guess: state.sawGuesses });
    set({ review: { ...state.review, ...saved, concepts: state.review.concepts }, drafts: new Map() });
    await moveOn();
  });
}

function goBack() {
  if (form?.objects("This change is not saved. Save the case, or press Esc to discard it.")) return;
  step(async () => {
    const { previous } = state;
    await open(previous);
    history.replaceState(null, "", `#case=${previous}`);
  });
}

watch(
  ({ progress }) => [progress],
  (progress) => {
    if (!progress) return;
    const { rated, partly, split } = progress;
    const lacking = partly > 0 ? `, ${count(partly)} of them in part` : "";
    $("progress-text").textContent = `${count(rated + partly)} ${split === "test" ? "test cases " : ""}rated${lacking}`;
  },
);

watch(
  ({ review, isIdle, previous }) => [review, isIdle, previous],
  (review, isIdle, previous) => {
    $("case-name").textContent = review ? `Case ${review.number}` : "";
    [$("case").hidden, $("empty").hidden] = [!review, !isIdle];
    $("previous").disabled = $("last").hidden = previous === null;
    if (isIdle) $("empty-title").focus();
    if (review || isIdle) get("rating").then((progress) => set({ progress }), () => {}); // The next case asks again.
    const concepts = state.model?.concepts.filter(({ name }) => review?.concepts.includes(name));
    form = review && formFor(concepts, { saved: review.values, guesses: review.guesses, submit: $("save") });
    fill($("rows"), form?.element);
    $("guesses-label").hidden = !Object.keys(review?.guesses ?? {}).length;
  },
);

watch(
  ({ drafts, showsGuesses }) => [form, drafts, showsGuesses],
  (form, drafts, showsGuesses) => {
    form?.show(drafts);
    for (const note of $("rows").querySelectorAll(".guess")) note.hidden = !showsGuesses;
  },
);

watch(() => [form], () => form?.focus());

function leave() {
  history.replaceState(null, "", location.pathname);
  showNoCase({ isIdle: false });
}

$("save").onclick = save;
$("previous").onclick = $("last").onclick = goBack;
$("again").onclick = () => step(moveOn);
$("reviewer").onclick = () => signIn({ mayLook: false, leave, then: start });
useSuggestions(() => step(moveOn));
showInputs(() => step(showPicture));
useKeys(() => (canAnswer(state) ? form : null));
start();
