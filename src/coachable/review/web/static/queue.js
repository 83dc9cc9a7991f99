// The list of cases and the progress, one page at a time.

import { get, loadPicture } from "./api.js";
import { $, fill, h } from "./dom.js";
import { caseName, count, labelName, percent } from "./words.js";

const PAGE = 30;
const TABS = { open: "To do", done: "Done", unreadable: "Unreadable" };
const NOTES = { open: "The least certain first", done: "With the decided labels", unreadable: "Set aside" };
let [state, offset, current, model, timer, shown] = ["open", 0];
let pictures = new Map();

export function startQueue(served) {
  model = served;
  const tab = ([name, text]) =>
    h("button.quiet", { id: `tab-${name}`, onclick: () => turnTo(name, 0) }, text, h("small", {}));
  fill($("tabs"), Object.entries(TABS).map(tab));
}

/** Returns the progress. It goes on refreshing by itself, since other reviewers work too. */
export async function refreshQueue(number = current) {
  current = number;
  let pause = 10_000;
  try {
    const asked = [state, offset].join();
    const page = await get("cases", { state, offset, limit: PAGE });
    if (page.progress.unranked) pause = 2000;
    if (asked === [state, offset].join()) show(page);
    return page.progress;
  } finally {
    clearTimeout(timer);
    timer = setTimeout(() => refreshQueue().catch(() => {}), pause);
  }
}

function turnTo(...place) {
  [state, offset] = place;
  $("queue-list").scrollTop = 0;
  refreshQueue();
}

function show({ progress, cases, drift }) {
  Object.assign($("drift"), { textContent: drift ?? "", hidden: !drift });
  const waiting = progress.open + progress.unranked;
  $("progress-text").textContent = `${count(progress.done)} of ${count(progress.done + waiting)} done`;
  Object.assign($("progress"), { max: progress.done + waiting || 1, value: progress.done });
  for (const name of Object.keys(TABS)) {
    $(`tab-${name}`).setAttribute("aria-pressed", name === state);
    $(`tab-${name}`).lastChild.textContent = count(name === "open" ? waiting : progress[name]);
  }
  $("tab-unreadable").hidden = !progress.unreadable && state !== "unreadable";
  const ranking = state === "open" && progress.unranked && ` · ranking ${count(progress.unranked)} more`;
  $("queue-note").textContent = cases.length ? NOTES[state] + (ranking || "") : "No cases here.";
  $("earlier").disabled = offset === 0;
  $("further").disabled = offset + PAGE >= progress[state];

  const content = JSON.stringify([cases, current]);
  if (content === shown) return;
  shown = content;
  const focused = $("queue-list").contains(document.activeElement) && document.activeElement.hash;
  pictures = new Map(cases.map((entry) => [entry.number, pictures.get(entry.number) ?? thumbnail(entry)]));
  fill($("queue-list"), cases.map(row));
  if (focused) $("queue-list").querySelector(`[href="${focused}"]`)?.focus();
}

function thumbnail({ number, problem }) {
  if (model.input_kind !== "image" || problem) return null;
  const image = h("img", { alt: "" });
  loadPicture(image, number, 96).catch(() => {}); // The case itself says what is wrong when it is opened.
  return image;
}

function row({ number, name, excerpt, label, probability, problem, decisions }) {
  const labels = state === "done" ? [...new Set(Object.values(decisions))] : [label];
  const said = labels.map((one) => labelName(one, model.target)).join(", ");
  const aside = state === "done" ? Object.keys(decisions).join(", ") : probability !== null && percent(probability);
  const link = h(
    "a",
    { href: `#case=${number}`, "aria-current": number === current && "true", title: name, onclick: () => drawer(false) },
    pictures.get(number),
    h(
      "span.lines",
      {},
      h("span.clipped", {}, excerpt ?? caseName(name).replace(/^.*\//, "")),
      problem
        ? h("small.muted", {}, problem)
        : h("small.muted.row.spread", {}, h("span.clipped", {}, said), h("span.aside.clipped", {}, aside)),
    ),
  );
  return h("li", {}, link);
}

function drawer(open) {
  document.body.classList.toggle("drawer-open", open);
  $("queue-toggle").setAttribute("aria-expanded", open);
  if (open) ($("queue-list").querySelector("a") ?? $("tab-open")).focus();
}

$("earlier").onclick = () => turnTo(state, offset - PAGE);
$("further").onclick = () => turnTo(state, offset + PAGE);
$("queue-toggle").onclick = () => drawer(!$("queue").contains(document.activeElement) && !document.body.matches(".drawer-open"));
$("main").addEventListener("focusin", () => drawer(false));
$("main").addEventListener("pointerdown", () => drawer(false));
$("queue").onkeydown = (event) => event.key === "Escape" && $("question-text")?.focus();
