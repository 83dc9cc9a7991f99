// The lead's page. It opens no review, so it claims no case.

import { get, loadPicture, post } from "./api.js";
import { confirm, onSubmit, signIn } from "./dialogs.js";
import { $, fill, h } from "./dom.js";
import { loadModel, report } from "./frame.js";
import { labelField } from "./label.js";
import { readNumber } from "./numbers.js";
import { imageColumns, set, state } from "./state.js";
import { amount, asSaid, caseName, count, counted, inWords, percent, progressInWords, spaced, title } from "./words.js";

/** Whatever is stored here has a name beside it, so a visitor without one is asked first. */
const signed = (work) => () => (state.reviewer ? work() : signIn({ needsName: false, then: () => update().then(work) }));
const actionButton = (text, label, work) => h("button", { "aria-label": label, disabled: state.onlyLooks, onclick: signed(work) }, text);

/** The first cell of each row names it. */
function table(name, header, rows, ifEmpty) {
  if (!rows.length) return h("p.muted", {}, ifEmpty);
  const head = h("tr", {}, header.map((text) => h("th", { scope: "col" }, text)));
  const body = rows.map(([first, ...cells]) => h("tr", {}, h("th", { scope: "row" }, first), cells.map((cell) => h("td", {}, cell))));
  return h("div.scrolls", { role: "group", "aria-label": name, tabindex: 0 }, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

function drawCoaching({ coaching, cannot_learn: obstacle }) {
  const most = Math.max(1, ...coaching.map(({ questions }) => questions));
  const bar = (share, text) => h("div.row", {}, h("meter", { value: share, "aria-hidden": "true" }), text);
  const share = (number) => `${Math.round(100 * number)}%`;
  const rows = coaching.map((one) => [
    `${count(one.first)} to ${count(one.last)}`,
    bar(one.right, share(one.right)),
    bar(one.questions / most, one.questions.toFixed(1)),
    share(one.merely_accepted),
  ]);
  const header = ["Decided cases", "First guess right", "Questions per case", "Accepted unasked"];
  fill($("coaching"), table("The model's first guesses over time", header, rows, "No case has been decided yet."));
  fill($("saving"), obstacle ? h("span.problem", {}, obstacle) : rows.length > 0 && actionButton("Save the improved model", null, () => update(saveModel)));
}

async function saveModel() {
  fill($("saved"), h("p.muted", {}, "Saving…"));
  const { folder, gain } = await post("team/save", {}).finally(() => fill($("saved")));
  fill($("saved"), h("p", {}, h("b", {}, `Saved to ${folder}`)), h("pre", { tabindex: 0 }, gain));
}

function drawReviewers({ reviewers }) {
  const header = ["Name", "Decided", "Unfinished", "Answers", "Reliability", "Has now", "Last active"];
  const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const rows = reviewers.map((one) => [
    one.name,
    ...[one.decided, one.unfinished, one.answers].map(count),
    one.reliability === null ? "not yet known" : percent(one.reliability),
    one.holding && caseName(one.holding),
    one.last_active && when(one.last_active),
  ]);
  fill($("reviewers"), table("Progress per reviewer", header, rows, "Nobody has begun."));
}

function drawAgreement({ agreement, pairs }) {
  function cell(found) {
    if (!found) return "";
    const apart = found.difference === null ? "" : `, on average ${amount(found.difference)} apart`;
    const share = `${Math.round((100 * found.agreed) / found.compared)}% `;
    return [share, h("small", {}, `${count(found.agreed)} of ${count(found.compared)}${apart}`)];
  }
  const header = ["Question", "Everyone", ...pairs.map(({ reviewers }) => reviewers.join(" and "))];
  const ofPairs = (name) => pairs.map((pair) => cell(pair.agreement.find((one) => one.name === name)));
  const rows = agreement.map((all) => [title(all.name), cell(all), ...ofPairs(all.name)]);
  fill($("agreement"), table("Agreement per question and pair", header, rows, "No case has been decided by two people."));
}

function drawDisputes({ disputed, disputes, settled }) {
  const decisions = ({ said }) =>
    Object.entries(said)
      .filter(([, own]) => Object.hasOwn(own, state.model.target.name))
      .map(([name, own]) => h("div", {}, `${name}: ${asSaid(own[state.model.target.name])}`));
  const opener = (dispute, verb) => actionButton(verb, `${verb} ${caseName(dispute.name)}`, () => openDispute(dispute));
  const open = disputes.map((one) => [caseName(one.name), decisions(one), opener(one, "Settle")]);
  fill(
    $("disputes"),
    table("Cases to settle", ["Case", "Decisions", "Action"], open, "No case is disputed."),
    disputed > open.length && h("p.muted", {}, `These are the first ${open.length} of ${count(disputed)}.`),
  );
  const done = settled.map((one) => [caseName(one.name), decisions(one), `${asSaid(one.final)}, by ${one.settled_by}`, opener(one, "Change")]);
  fill($("settled"), table("Settled cases", ["Case", "Decisions", "Final", "Action"], done, "None yet."));
}

function drawClasses({ new_classes: classes }) {
  const earlier = ({ earlier_names: names }) => names.map((name) => h("div.row", {}, name, actionButton("Separate", `Separate ${name}`, () => update(() => rename(name, name)))));
  const isOwn = ({ name }) => state.model.new_classes.includes(name);
  const rows = classes.map((one) => [inWords(one.name), count(one.cases), earlier(one), isOwn(one) && actionButton("Rename or merge", `Rename or merge ${one.name}`, () => openRenaming(one.name))]);
  $("classes-card").hidden = !rows.length;
  fill($("classes"), table("New classes", ["Name", "Cases", "Includes", "Action"], rows));
}

function drawSharing({ double_share: share, overall }) {
  $("sharing").share.value = inPercent(share);
  $("sharing").querySelector("fieldset").disabled = state.onlyLooks;
  const waiting = counted(overall.second_opinions, "case");
  async function cancel() {
    const text = `${waiting} will count as done with one decision.`;
    if (!(await confirm({ heading: "Cancel the waiting second opinions?", text, yes: "Cancel them", no: "Keep them" }))) return;
    await update(() => post("team", { double_share: share, cancel_waiting: true }).then(() => "The waiting second opinions are cancelled."));
  }
  fill($("second-opinions"), overall.second_opinions > 0 && [`Waiting for a second opinion, whatever the share: ${waiting}.`, actionButton("Cancel them", null, cancel)]);
}

/** Does `work`, draws the page afresh, and says what `work` resolved to or what went wrong. */
async function update(work = () => {}) {
  [$("main").ariaBusy, $("status").textContent] = ["true", "Loading…"];
  set({ alert: null });
  try {
    const outcome = await work();
    await loadModel();
    const team = await get("team");
    $("summary").textContent = progressInWords(team.overall);
    for (const draw of [drawCoaching, drawReviewers, drawAgreement, drawSharing, drawDisputes, drawClasses]) draw(team);
    [$("report").hidden, $("status").textContent] = [false, outcome ?? ""];
  } catch (error) {
    $("status").textContent = "";
    report(error, update);
  }
  $("main").ariaBusy = "false";
}

function inputOf({ number, name, text, measurements }) {
  const field = ([key, value]) => h("p", {}, h("small.muted", {}, title(key)), h("div", {}, value || "not given"));
  return h(
    "div",
    {},
    imageColumns(state.model).length > 0 && imageOf(number, name),
    measurements && h("div.fields", {}, Object.entries(measurements).map(field)),
    text !== null && h("blockquote", {}, text),
  );
}

function imageOf(number, name) {
  const image = h("img", { alt: name });
  loadPicture(image, number, 1600, "disputes").catch((error) => image.replaceWith(h("p.problem", {}, `The image cannot be shown. ${error.message}`)));
  return image;
}

/** A row per question that anybody answered. Answers that differ are marked. */
function saidSideBySide({ said }) {
  const rows = [state.model.target, ...state.model.concepts].flatMap(({ name }) => {
    const cells = Object.values(said).map((own) => (Object.hasOwn(own, name) ? asSaid(own[name]) : ""));
    const differ = new Set(cells.filter((cell) => cell && cell !== asSaid(null))).size > 1;
    return cells.some(Boolean) ? [[title(name), ...cells.map((cell) => (differ && cell ? h("mark", {}, cell) : cell))]] : [];
  });
  return table("What each reviewer said", ["Question", ...Object.keys(said)], rows, "Every answer has been undone.");
}

function openDispute(dispute) {
  const { number, name, revision, digest, final } = dispute;
  const { element, read } = labelField({ earlier: final });

  async function save(label) {
    await post(`disputes/${number}/final`, { reviewer: state.reviewer, revision, digest, label }).catch((error) => {
      if (error.status === 409) update();
      throw error;
    });
    $("dispute").close();
    await update(() => `${caseName(name)}: ${label === null ? "the final decision is withdrawn" : "settled"}.`);
    $("disputes-title").focus();
  }

  $("dispute-title").textContent = caseName(name);
  fill($("dispute-input"), inputOf(dispute));
  fill($("dispute-said"), saidSideBySide(dispute));
  fill($("dispute-label"), h("h3", {}, `Final ${spaced(state.model.target.name)}`), element);
  onSubmit("dispute", () => read().then((chosen) => chosen && save(chosen.label)));
  $("withdraw").hidden = final === null;
  $("withdraw").onclick = () => save(null).catch((error) => ($("dispute").querySelector("form > .problem").textContent = error.message));
  $("dispute").showModal();
}

const rename = (old, name) => post("classes/rename", { reviewer: state.reviewer, old, new: name }).then(() => `“${old}” is now “${name}”.`);

function openRenaming(old) {
  const { target, new_classes: named } = state.model;
  $("renaming-title").textContent = `Rename or merge “${old}”`;
  fill($("known-classes"), [...target.values, ...named].filter((name) => name !== old).map((value) => h("option", { value })));
  $("renaming").querySelector("form").reset();
  onSubmit("renaming", async (form) => {
    const outcome = await rename(old, form.label.value.trim());
    $("renaming").close();
    await update(() => outcome);
  });
  $("renaming").showModal();
}

const inPercent = (share) => `${Number((100 * share).toPrecision(12))}%`;

/** As `serve --double` takes it. */
async function setShare(typed) {
  const share = typed.trim().endsWith("%") ? readNumber(typed.replace("%", "")) / 100 : readNumber(typed);
  if (share < 0 || share > 1) throw new Error("Type a share from 0 to 1 or a percentage, such as 0.2 or 20%.");
  await post("team", { double_share: share });
  return `${inPercent(share)} of the undecided cases will go to two people.`;
}

$("sharing").onsubmit = (event) => {
  event.preventDefault();
  update(() => setShare($("sharing").share.value));
};
$("refresh").onclick = () => update();
$("reviewer").onclick = () => signIn({ needsName: false, then: update });
update();
