// The rating page: its course from case to case, and its frame. `sheet.js` draws the concepts.

import { get, loadPicture, post } from "./api.js";
import { signIn } from "./dialogs.js";
import { $, fill, h } from "./dom.js";
import { useKeys } from "./keys.js";
import { activeControl, goTo, unfinished } from "./sheet.js";
import { imageColumns, isInputShown, set, state, watch } from "./state.js";
import { runStep } from "./steps.js";
import { showInputs } from "./viewer.js";
import { count } from "./words.js";

/** The numbers of the cases saved so far, and by number what was entered on a case that was left unsaved. */
const [saved, unsaved] = [[], new Map()];

const step = (work) => runStep(work, recover);

async function recover(error) {
  if (error.status === 401) return signIn({ needsToken: true, then: start });
  set({ alert: error.message });
  if (error.status === 409) await open(state.review.number).catch(() => {});
  if (error.status === 404) await moveOn().catch(() => {});
}

const start = () =>
  step(async () => {
    set({ model: await get("model") });
    if (state.reviewer) await moveOn();
    else signIn({ then: start });
  });

async function moveOn() {
  const { sheet } = await post("rating/next", { reviewer: state.reviewer });
  get("rating").then((progress) => set({ progress }), () => {}); // It is asked for again after the next case.
  await show(sheet);
}

const open = async (number) => show(await get(`cases/${number}/rating`, { reviewer: state.reviewer }));

async function show(sheet) {
  const values = unsaved.get(sheet?.number) ?? new Map(Object.entries(sheet?.values ?? {}));
  unsaved.delete(sheet?.number);
  const review = sheet && { ...sheet, name: `case ${sheet.number}` };
  const picked = sheet?.concepts.find((name) => !values.has(name)) ?? null;
  set({ review, values, picked, picture: null, drafts: new Map(), isIdle: !sheet });
  scrollTo(0, 0);
  if (sheet) await showPicture();
}

async function showPicture() {
  if (!imageColumns(state.model).length) return;
  set({ picture: await loadPicture(new Image(), state.review.number, 4096).catch((error) => error) });
}

function save() {
  if (!isInputShown(state)) return;
  if (unfinished()) return goTo(unfinished(), "Rate this first, or press C if you can't tell.");
  step(async () => {
    const { number, revision } = state.review;
    const rating = { reviewer: state.reviewer, revision, values: Object.fromEntries(state.values) };
    set({ review: { ...state.review, ...(await post(`cases/${number}/rating`, rating)) } });
    if (!saved.includes(number)) saved.push(number);
    await moveOn();
  });
}

const earlier = () => saved[(saved.includes(state.review?.number) ? saved.indexOf(state.review.number) : saved.length) - 1];
const isCorrected = ({ review, values }) =>
  saved.includes(review?.number) && [...values].some(([name, value]) => String(value) !== String(review.values[name]));

function goBack() {
  if (isCorrected(state)) return set({ alert: "Save your correction first." });
  step(async () => {
    if (state.review && !saved.includes(state.review.number)) unsaved.set(state.review.number, state.values);
    await open(earlier());
  });
}

watch(
  ({ progress }) => [progress],
  (progress) => {
    if (!progress) return;
    $("progress-text").textContent = `${count(progress.rated)} ${progress.split === "test" ? "test cases " : ""}rated`;
  },
);

watch(
  ({ model, reviewer, review, isIdle }) => [model, reviewer, review, isIdle],
  (model, reviewer, review, isIdle) => {
    $("model-name").textContent = model?.name ?? "";
    $("reviewer").textContent = reviewer ?? "Sign in";
    $("case-name").textContent = review ? `Case ${review.number}` : "";
    [$("case").hidden, $("empty").hidden] = [!review, !isIdle];
    $("previous").disabled = $("last").hidden = !earlier();
    if (isIdle) $("empty-title").focus();
  },
);

watch(
  ({ alert }) => [alert],
  (text) => fill($("alert"), text && [h("span", {}, text), h("button", { onclick: () => set({ alert: null }) }, "Close")]),
);

$("shortcuts").checked = state.usesKeys;
$("shortcuts").onchange = () => {
  localStorage.setItem("shortcuts", $("shortcuts").checked);
  set({ usesKeys: $("shortcuts").checked });
};
$("guesses").onchange = () => set({ showsGuesses: $("guesses").checked });
$("save").onclick = save;
$("previous").onclick = $("last").onclick = goBack;
$("again").onclick = () => step(moveOn);
$("reviewer").onclick = () => signIn({ then: () => [saved.splice(0), unsaved.clear(), start()] });
showInputs(() => step(showPicture));
useKeys(activeControl);
set({ showsGuesses: false });
start();
