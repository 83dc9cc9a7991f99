// The course of a review. All that lasts is on the server, and the address names the case, so a reload loses nothing.

import { get, loadPicture, post, request } from "./api.js";
import { claim, nextCase } from "./claims.js";
import { closeCaseDialogs, confirm, confirmNumber, signIn } from "./dialogs.js";
import { h } from "./dom.js";
import { loadExamples } from "./explain.js";
import { refreshQueue } from "./queue.js";
import { imageColumns, isUnsent, set, state } from "./state.js";
import { runStep, stepsEnded } from "./steps.js";
import { caseName, labelName } from "./words.js";

const step = (work) => runStep(work, recover);
const numberInAddress = () => Number(location.hash.match(/^#case=(\d+)$/)?.[1]) || null;

async function send(action, { number, revision }, body) {
  try {
    return await post(`cases/${number}/${action}`, { reviewer: state.reviewer, revision, ...body });
  } catch (error) {
    if (error.status !== 409) throw error;
    set({ lastDecision: null, toast: null });
    await open(number);
    throw new Error("This case was changed in another window, so that step was not saved.");
  }
}

async function recover(error) {
  if (error.status === 401) return signIn({ needsToken: true, then: start });
  set({ alert: error.message });
  if (error.status !== 404) return;
  set({ lastDecision: null, toast: null });
  await moveOn().catch(() => {}); // The case has left the queue.
}

export const start = () =>
  step(async () => {
    set({ model: await get("model") });
    if (state.reviewer) await loadExamples().then(follow);
    else signIn({ then: start });
  });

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
  closeCaseDialogs();
  set({ review, holders: review.holders, picture: null, picked: null, drafts: new Map(), isIdle: false });
  scrollTo(0, 0);
  claim().finally(refreshQueue).catch(() => {}); // Both are tried again by themselves.
  await showPicture();
}

async function showPicture() {
  if (!imageColumns(state.model).length) return;
  set({ picture: null });
  set({ picture: await loadPicture(new Image(), state.review.number, 4096).catch((error) => error) });
}

export const retryPicture = () => step(showPicture);

async function moveOn(passing = null) {
  const number = await nextCase(passing);
  if (number === null) {
    await refreshQueue();
    if (numberInAddress()) history.pushState(null, "", location.pathname);
    return set({ review: null, picture: null, drafts: new Map(), isIdle: true });
  }
  if (number === passing) set({ toast: { text: "No other case is waiting." } });
  await open(number).catch((error) => {
    if (error.status !== 422) throw error;
    return moveOn(); // The server has set an unreadable case aside.
  });
}

export const pick = (name) => set({ picked: name });

/** With null, the draft is discarded. */
export function draft(name, changes) {
  const drafts = new Map(state.drafts);
  drafts.set(name, changes ? { ...drafts.get(name), problem: null, ...changes } : undefined);
  set({ drafts, cameTooEarly: false });
}

/** Whether an entry is still unsent. If so, it is brought up, so that leaving the case does not lose it. */
export function remindOfUnsent() {
  const [name] = [...state.drafts].find(([, entry]) => isUnsent(entry)) ?? [];
  if (name === undefined) return false;
  if (name !== (state.picked ?? state.review.question?.concept)) pick(name);
  draft(name, { problem: "This answer is not sent yet. Send it or discard it first." });
  return true;
}

export async function answer(concept, value, flags = {}) {
  if (typeof value === "number" && !(await confirmNumber(concept, value))) return;
  const unsure = value !== null && !flags.override && Boolean(state.drafts.get(concept.name)?.unsure);
  await step(async () => {
    const review = await send("answers", state.review, { concept: concept.name, value, unsure, ...flags });
    const drafts = new Map(state.drafts);
    drafts.delete(concept.name);
    set({ review, holders: review.holders, drafts, picked: null, lastDecision: null, toast: null });
  });
}

export async function accept() {
  const { review, model } = state;
  if (remindOfUnsent()) return;
  const { label } = review.prediction;
  // An estimate may lie between the steps of the scale, but not beyond its ends.
  if (typeof label === "number" && !(await confirmNumber(model.target, label, { isEstimate: true }))) return;
  await decide(review, label);
}

export const decide = (review, label) =>
  step(async () => {
    const decided = await send("decision", review, { label });
    const text = `Saved ${labelName(label, state.model.target)} for ${caseName(review.name)}`;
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
    const review = await send("undo", undone, { what: undone.decision === null ? "answer" : "decision" });
    const toast = undone.decision === null ? null : { text: `Withdrew your decision on ${caseName(review.name)}` };
    set({ lastDecision: null, toast });
    if (undone.decision === null) set({ review, picked: null });
    else await arriveAt(review);
  });
}

export async function remove() {
  const { number, name } = state.review;
  const text = "It leaves the queue and the exports, for every reviewer.";
  if (!(await confirm({ heading: `Remove ${caseName(name)}?`, text, yes: "Remove", no: "Keep it" }))) return;
  await step(async () => {
    await request(`cases/${number}?${new URLSearchParams({ reviewer: state.reviewer })}`, { method: "DELETE" });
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
