// The lead's page. It opens no review, so it claims no case.

import { get, post, request } from "./api.js";
import { $, fill, h } from "./dom.js";
import { isOnScale, readNumber, scaleInWords } from "./numbers.js";
import { amount, asSaid, caseName, count, inWords, percent, spaced, title } from "./words.js";

let model;

/** The first cell of each row names it. */
function table(name, header, rows, ifEmpty) {
  if (!rows.length) return h("p.muted", {}, ifEmpty);
  const head = h("tr", {}, header.map((text) => h("th", { scope: "col" }, text)));
  const body = rows.map(([first, ...cells]) => h("tr", {}, h("th", { scope: "row" }, first), cells.map((cell) => h("td", {}, cell))));
  return h("div.scrolls", { role: "group", "aria-label": name, tabindex: 0 }, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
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
      .filter(([, own]) => Object.hasOwn(own, model.target.name))
      .map(([name, own]) => h("div", {}, `${name}: ${asSaid(own[model.target.name])}`));
  const opener = (dispute, verb) =>
    h("button", { "aria-label": `${verb} ${caseName(dispute.name)}`, onclick: () => openDispute(dispute) }, verb);
  const open = disputes.map((one) => [caseName(one.name), decisions(one), opener(one, "Settle")]);
  fill(
    $("disputes"),
    table("Cases to settle", ["Case", "Decisions", "Action"], open, "No case is disputed."),
    disputed > open.length && h("p.muted", {}, `These are the first ${open.length} of ${count(disputed)}.`),
  );
  const done = settled.map((one) => [caseName(one.name), decisions(one), `${asSaid(one.final)}, by ${one.settled_by}`, opener(one, "Change")]);
  fill($("settled"), table("Settled cases", ["Case", "Decisions", "Final", "Action"], done, "None yet."));
}

async function refresh() {
  model ??= await get("model");
  const team = await get("team");
  const all = Object.values(team.progress).reduce((sum, cases) => sum + cases);
  $("summary").textContent = `${model.name}: ${count(team.progress.done)} of ${count(all)} done, ${count(team.disputed)} disputed`;
  $("sharing").percent.value = Number((100 * team.double_share).toPrecision(12));
  for (const draw of [drawReviewers, drawAgreement, drawDisputes]) draw(team);
  [$("unlock").hidden, $("report").hidden] = [true, false];
}

/** Does `work`, draws the page afresh, and says `outcome` or what went wrong. */
async function update(work = () => {}, outcome = "") {
  [$("main").ariaBusy, $("problem").textContent, $("status").textContent] = ["true", "", "Loading…"];
  try {
    await work();
    await refresh();
    $("status").textContent = outcome;
  } catch (error) {
    const needsToken = error.status === 401;
    const refused = sessionStorage.getItem("token") ? "That token is not the server's." : "";
    [$("status").textContent, $("problem").textContent] = ["", needsToken ? refused : error.message];
    if (needsToken) $("unlock").hidden = false;
  }
  $("main").ariaBusy = "false";
}

function inputOf({ number, name, text, measurements }) {
  const field = ([key, value]) => h("p", {}, h("small.muted", {}, title(key)), h("div", {}, value || "not given"));
  return h(
    "div",
    {},
    model.parts.some(({ kind }) => kind === "image") && imageOf(number, name),
    measurements && h("div.fields", {}, Object.entries(measurements).map(field)),
    text !== null && h("blockquote", {}, text),
  );
}

function imageOf(number, name) {
  const image = h("img", { alt: name });
  request(`disputes/${number}/image?size=1600`)
    .then(async (response) => {
      image.onload = () => URL.revokeObjectURL(image.src);
      image.src = URL.createObjectURL(await response.blob());
    })
    .catch((error) => image.replaceWith(h("p.problem", {}, `The image cannot be shown. ${error.message}`)));
  return image;
}

/** A row per question that anybody answered. Answers that differ are marked. */
function saidSideBySide({ said }) {
  const rows = [model.target, ...model.concepts].flatMap(({ name }) => {
    const cells = Object.values(said).map((own) => (Object.hasOwn(own, name) ? asSaid(own[name]) : ""));
    const differ = new Set(cells.filter((cell) => cell && cell !== asSaid(null))).size > 1;
    return cells.some(Boolean) ? [[title(name), ...cells.map((cell) => (differ && cell ? h("mark", {}, cell) : cell))]] : [];
  });
  return table("What each reviewer said", ["Question", ...Object.keys(said)], rows, "Every answer has been undone.");
}

function labelField({ final }) {
  const { name, kind, values, scale } = model.target;
  const options = values.map((value) => h("option", { value, selected: value === final }, inWords(value)));
  const field =
    kind === "continuous"
      ? h("input", { name: "label", required: true, inputmode: "decimal", autocomplete: "off", value: final })
      : h("select", { name: "label", required: true }, h("option", { value: "" }, "Choose…"), options);
  return h("label", {}, `Final ${spaced(name)}${scale ? ` (${scaleInWords(scale)})` : ""}`, field);
}

function openDispute(dispute) {
  const [dialog, { kind, scale }] = [$("dispute"), model.target];
  const [form, problem] = [dialog.querySelector("form"), dialog.querySelector("form > .problem")];
  let confirmed;

  function chosenLabel() {
    if (kind !== "continuous") return form.label.value;
    const number = readNumber(form.label.value);
    if (isOnScale(number, scale) || number === confirmed) return number;
    confirmed = number;
    throw new Error(`${asSaid(number)} is off the scale. Save again to use it.`);
  }

  async function save(choose) {
    try {
      const [label, reviewer] = [choose(), form.reviewer.value.replace(/\s+/g, " ").trim()];
      await post(`disputes/${dispute.number}/final`, { reviewer, revision: dispute.revision, label });
      localStorage.setItem("reviewer", reviewer);
      dialog.close();
      await update(undefined, `${caseName(dispute.name)}: ${label === null ? "the final decision is withdrawn" : "settled"}.`);
      $("disputes-title").focus();
    } catch (error) {
      problem.textContent = error.message;
      if (error.status === 409) update();
    }
  }

  [$("dispute-title").textContent, problem.textContent] = [caseName(dispute.name), ""];
  fill($("dispute-input"), inputOf(dispute));
  fill($("dispute-said"), saidSideBySide(dispute));
  fill($("dispute-label"), labelField(dispute));
  form.reviewer.value = localStorage.getItem("reviewer") ?? "";
  onSubmit(form, () => save(chosenLabel));
  $("withdraw").hidden = dispute.final === null;
  $("withdraw").onclick = () => form.reviewer.reportValidity() && save(() => null);
  dialog.showModal();
}

function onSubmit(form, work) {
  form.onsubmit = (event) => {
    event.preventDefault();
    work(form);
  };
}

function setShare(typed) {
  const share = readNumber(typed.replace("%", "")) / 100;
  if (share < 0 || share > 1) throw new Error("The percentage must be from 0 to 100.");
  return post("team", { double_share: share });
}

onSubmit($("unlock"), (form) => update(() => sessionStorage.setItem("token", form.token.value.trim())));
onSubmit($("sharing"), (form) => update(() => setShare(form.percent.value), "The share is set."));
$("refresh").onclick = () => update();
$("cancel").onclick = () => $("dispute").close();
update();
