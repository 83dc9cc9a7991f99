// The course of a review. All that lasts is on the server, and the address names the case, so a reload loses nothing.

import { get, request } from "./api.js";
import { modelOf, numberInAddress, send, showCase, showNoCase, showPicture } from "./case.js";
import { claim, nextCase, release } from "./claims.js";
import { closeCaseDialogs, confirm, confirmNumber, signIn } from "./dialogs.js";
import { h } from "./dom.js";
import { loadExamples } from "./examples.js";
import { loadModel, report } from "./frame.js";
import { hasShownLabels, refreshQueue } from "./queue.js";
import { askedConcepts, draft, isUnsent, set, state } from "./state.js";
import { runStep, stepsEnded } from "./steps.js";
import { caseName, labelName } from "./words.js";

const step = (work) => runStep(work, recover);

async function act(action, review, body) {
  try {
    const reply = await send(action, review, body);
    set({ model: await modelOf(reply) });
    return reply;
  } catch (error) {
    if (error.status !== 409) throw error;
    set({ lastDecision: null, toast: null });
    await open(review.number);
    throw new Error("This case was changed in another window, so that step was not saved.");
  }
}

async function recover(error) {
  report(error, start);
  if (error.status !== 404) return;
  set({ lastDecision: null, toast: null });
  await moveOn().catch(() => {}); // The case has left the queue.
}

export const start = () =>
  step(async () => {
    await loadModel();
    if (state.reviewer) await loadExamples().then(follow);
    else signIn({ then: start });
  });

/** Another person is handed a case of their own, since the open one may stay with its reviewer. */
export function changeReviewer() {
  const before = state.reviewer;
  async function leave(name) {
    await release();
    if (name === before) return;
    history.replaceState(null, "", location.pathname);
    showNoCase({ isIdle: false });
  }
  signIn({ leave, then: start });
}

/** Goes where the address says. If that case cannot be shown, the reviewer is told and gets another. */
async function follow() {
  set({ lastDecision: null, toast: null });
  if (!numberInAddress()) return moveOn();
  await open(numberInAddress()).catch(async (error) => {
    if (error.status === 422) await moveOn();
    throw error;
  });
}

export async function onAddressChange() {
  closeCaseDialogs();
  await stepsEnded();
  if (state.model && state.reviewer) step(follow);
}

async function open(number) {
  await arriveAt(await get(`cases/${number}`, { reviewer: state.reviewer }));
}

async function arriveAt(review) {
  if (numberInAddress() !== review.number) {
    history[numberInAddress() ? "pushState" : "replaceState"](null, "", `#case=${review.number}`);
  }
  const { fingerprint } = state.model;
  await showCase(review);
  if (state.model.fingerprint !== fingerprint) loadExamples();
  claim().finally(refreshQueue).catch(() => {}); // Both are tried again by themselves.
}

export const retryPicture = () => step(showPicture);

async function moveOn(passing = null) {
  const number = await nextCase(passing);
  if (number === null) {
    await refreshQueue();
    if (numberInAddress()) history.pushState(null, "", location.pathname);
    return showNoCase();
  }
  if (number === passing) set({ toast: { text: "No other case is waiting." } });
  await open(number).catch((error) => {
    if (error.status !== 422) throw error;
    return moveOn(); // The server has set an unreadable case aside.
  });
}

export const pick = (name) => set({ picked: name });

/** Whether an entry is still unsent. If so, it is brought up, so that leaving the case does not lose it. */
export function remindOfUnsent() {
  const [name] = [...state.drafts].find(([, entry]) => isUnsent(entry)) ?? [];
  if (name === undefined || state.review.decision !== null) return false;
  if (!askedConcepts(state).some((concept) => concept.name === name)) pick(name);
  draft(name, { problem: "This answer is not sent yet. Send it or discard it first." });
  return true;
}

export async function answer(concept, value, flags = {}) {
  if (typeof value === "number" && !(await confirmNumber(concept, value))) return;
  const unsure = value !== null && !flags.override && Boolean(state.drafts.get(concept.name)?.unsure);
  await sendAnswers("answers", [concept.name], { concept: concept.name, value, unsure, ...flags });
}

export const answerTogether = (values) => sendAnswers("panel", Object.keys(values), { values });

const sendAnswers = (action, names, body) =>
  step(async () => {
    const review = await act(action, state.review, { ...body, saw_guess: state.sawGuesses });
    const drafts = new Map([...state.drafts].filter(([name]) => !names.includes(name)));
    set({ review, holders: review.holders, drafts, picked: null, lastDecision: null, toast: null });
  });

export async function accept() {
  const { review, model } = state;
  if (remindOfUnsent()) return;
  if (typeof review.proposal === "number" && !(await confirmNumber(model.target, review.proposal))) return;
  await decide(review, { label: review.proposal });
}

export const decideNone = () => remindOfUnsent() || decide(state.review, { label: state.model.none_of_these });

export const decide = (review, { label, isNew = false }) =>
  step(async () => {
    const sawLabels = review.final !== null || hasShownLabels(review);
    const decided = await act("decision", review, { label, new_class: isNew, saw_labels: sawLabels });
    const text = `Saved ${labelName(decided.decision, state.model.target)} for ${caseName(review.name)}`;
    set({ review: decided, picked: null, lastDecision: decided, toast: { text, undoes: true } });
    await moveOn();
  });

export function later() {
  const passing = state.review?.decision === null ? state.review.number : null;
  if (remindOfUnsent()) return;
  step(async () => {
    set({ lastDecision: null, toast: null });
    await moveOn(passing);
  });
}

export function undo() {
  const undone = state.lastDecision ?? state.review;
  if (undone.number !== state.review?.number && remindOfUnsent()) return;
  step(async () => {
    const review = await act("undo", undone, { what: undone.decision === null ? "answer" : "decision" });
    const toast = undone.decision === null ? null : { text: `Withdrew your decision on ${caseName(review.name)}` };
    set({ lastDecision: null, toast });
    if (undone.decision === null) set({ review, picked: null });
    else await arriveAt(review);
  });
}

export async function remove() {
  const { number, name, digest } = state.review;
  const text = "It leaves the queue and the exports, for every reviewer.";
  if (!(await confirm({ heading: `Remove ${caseName(name)}?`, text, yes: "Remove", no: "Keep it" }))) return;
  await step(async () => {
    await request(`cases/${number}?${new URLSearchParams({ reviewer: state.reviewer, digest })}`, { method: "DELETE" });
    set({ lastDecision: null, toast: { text: `Removed ${caseName(name)}` } });
    await moveOn();
  });
}

export const download = () =>
  step(async () => {
    const href = URL.createObjectURL(await (await request("answers.csv")).blob());
    h("a", { href, download: "answers.csv" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
