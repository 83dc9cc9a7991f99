// The course of a review. All that lasts is on the server, and the address names the case, so a reload loses nothing.

import { get, post, request } from "./api.js";
import { askForLabel, onSubmit, prepareUpload } from "./dialogs.js";
import { $, fill, h, remembered } from "./dom.js";
import "./keys.js";
import { announce, showAnswers, showConcepts, showPrediction, showVerdict } from "./panels.js";
import { showNoQuestion, showQuestion } from "./question.js";
import { refreshQueue, startQueue } from "./queue.js";
import { showInput } from "./viewer.js";
import { caseName, labelName } from "./words.js";

let model;
let reviewer = localStorage.getItem("reviewer");
let review = null;
let picked = null; // A concept that the reviewer chose in place of the model's question.
let justDecided = null; // The previous case, while its decision is the latest thing to undo.
let running = null;

/** One step at a time. What is pressed meanwhile is dropped, since it was meant for a page that is about to change. */
function step(work) {
  if (running) return;
  $("main").setAttribute("aria-busy", true);
  fill($("alert"));
  running = work()
    .catch(recover)
    .finally(() => {
      running = null;
      $("main").setAttribute("aria-busy", false);
    });
}

async function recover(error) {
  if (error.status === 401) return signIn(true);
  const isStale = error.status === 409;
  const text = isStale ? "This case was changed in another window, so that step was not saved." : error.message;
  fill($("alert"), h("span", {}, text), h("button", { onclick: () => fill($("alert")) }, "Close"));
  if (isStale) await open(review.number).catch(() => {});
}

const numberInAddress = () => Number(location.hash.match(/^#case=(\d+)$/)?.[1]) || null;
const send = (action, { number, revision }, body) => post(`cases/${number}/${action}`, { reviewer, revision, ...body });

async function open(number) {
  await arriveAt(await get(`cases/${number}`, { reviewer }));
}

async function arriveAt(next) {
  if (numberInAddress() !== next.number) history.pushState(null, "", `#case=${next.number}`);
  $("case-name").textContent = caseName(next.name);
  document.title = `${caseName(next.name)} · coachable review`;
  [$("case").hidden, $("empty").hidden] = [false, true];
  update(next);
  scrollTo(0, 0);
  await Promise.all([showInput(next), refreshQueue(next.number)]);
}

async function moveOn(passing = null) {
  const { number } = await post("next", { reviewer, passing });
  if (number !== null && number === passing) toast("No other case is waiting.");
  try {
    await (number === null ? showNothingLeft() : open(number));
  } catch (error) {
    if (error.status !== 422) throw error;
    await moveOn(); // The server has set an unreadable case aside.
  }
}

async function showNothingLeft() {
  const progress = await refreshQueue(null);
  const [heading, text] =
    progress.open + progress.unranked
      ? ["Nothing for you right now", "Other reviewers are working on the remaining cases."]
      : progress.done
        ? ["All done", "Every case has a decision. Export the answers to train the next model on them."]
        : ["The queue is empty", "Add a case here, or start the server with a table or folder of cases."];
  review = null;
  history.pushState(null, "", location.pathname);
  document.title = "coachable review";
  [$("empty-title").textContent, $("empty-text").textContent] = [heading, text];
  [$("case").hidden, $("empty").hidden] = [true, false];
  $("empty-title").focus();
}

function update(next) {
  [review, picked] = [next, null];
  const { label } = review.prediction;
  showPrediction(review, model.target);
  showVerdict(review, model.target, {
    onAccept: () => decide(label),
    onOverride: () => running || askForLabel(review.prediction, model.target, decide),
    onLater: () => step(() => moveOn(review.decision === null ? review.number : null)),
  });
  showAnswers(review, { onChange: pick, onInsist: ({ concept, value }) => answer({ concept, value, override: true }) });
  $("undo").disabled = !review.can_undo && !justDecided;
  $("dialogue").scrollTop = 0;
  pick(null);
  announce(review);
}

function pick(name) {
  picked = name;
  const current = review.decision === null ? (picked ?? review.question?.concept) : null;
  const concept = model.concepts.find(({ name }) => name === current);
  const earlier = review.answers.find((given) => given.concept === current);
  const guesses = $("guesses").checked;
  const usual = review.advice.status === "ask" ? `Question ${review.answers.length + 1}` : "Optional question";
  const chosen = earlier ? "Change your answer" : "Your choice of concept";
  $("question-heading").textContent = concept ? (picked ? chosen : usual) : "Questions";
  $("back").hidden = !picked;
  const guess = guesses && !earlier ? review.prediction.concepts[current] : null;
  if (concept) showQuestion(concept, { guess, earlier, onAnswer: answer });
  else showNoQuestion(review.decision === null ? "No question is left." : "This review is closed.");
  showConcepts(review, model.concepts, { current, guesses, onPick: pick });
  ($("question").querySelector("[type=number]") ?? $("question-text")).focus({ preventScroll: !picked });
}

function answer(body) {
  step(async () => {
    const next = await send("answers", review, body);
    forgetDecision();
    update(next);
  });
}

function decide(label) {
  step(async () => {
    justDecided = await send("decision", review, { label });
    update(justDecided);
    const saved = `Saved ${labelName(label, model.target)} for ${caseName(review.name)}`;
    toast(saved, h("button", { "data-key": "z", onclick: undo }, "Undo"));
    await moveOn();
  });
}

function undo() {
  step(async () => {
    const next = await send("undo", justDecided ?? review);
    const staysHere = next.number === review?.number && review.decision === null;
    forgetDecision();
    await (staysHere ? update(next) : arriveAt(next));
  });
}

function forgetDecision() {
  justDecided = null;
  fill($("toast"));
}

function toast(text, button) {
  const note = h("div", { onanimationend: () => note.remove() }, h("span.clipped", {}, text), button);
  fill($("toast"), note);
}

function signIn(needsToken) {
  $("token-field").hidden &&= !needsToken;
  if (!$("sign-in").open) $("sign-in").showModal();
}

async function start() {
  model = await get("model");
  $("model-name").textContent = model.name;
  if (!reviewer) return signIn(false);
  $("reviewer").textContent = reviewer;
  startQueue(model);
  prepareUpload(model, (number) => (location.hash = `case=${number}`));
  await follow();
}

/** Goes where the address says. If that case cannot be shown, the reviewer is told and gets another. */
async function follow() {
  forgetDecision();
  if (!numberInAddress()) return moveOn();
  await open(numberInAddress()).catch(async (error) => {
    if ([404, 422].includes(error.status)) await moveOn();
    throw error;
  });
}

async function download() {
  const href = URL.createObjectURL(await (await request("answers.csv")).blob());
  h("a", { href, download: "answers.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function checkSignIn(form) {
  if (form.token.value) sessionStorage.setItem("token", form.token.value.trim());
  await get("model").catch((error) => {
    throw error.status === 401 ? new Error("That token is not the server's.") : error;
  });
  reviewer = form.reviewer.value.replace(/\s+/g, " ").trim();
  localStorage.setItem("reviewer", reviewer);
}

$("undo").onclick = undo;
$("back").onclick = () => pick(null);
$("again").onclick = () => step(() => moveOn());
$("export").onclick = () => step(download);
$("sign-in").querySelector("form").reviewer.value = reviewer ?? "";
$("sign-in").onclose = () => reviewer || signIn(false);
onSubmit("sign-in", checkSignIn, () => step(start));
remembered("guesses", () => review && pick(picked));
addEventListener("hashchange", async () => {
  await running;
  if (model && reviewer) step(follow);
});
step(start);
