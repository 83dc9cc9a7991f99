// The list of cases and the progress, one page at a time.

import { get, loadPicture } from "./api.js";
import { $, fill, h } from "./dom.js";
import { imageColumns, set, state, watch } from "./state.js";
import { caseName, count, labelName, percent, progressInWords } from "./words.js";

const PAGE = 30;
const TABS = { open: "To do", done: "Decided", unreadable: "Unreadable" };
const NOTES = { open: "Unfamiliar or least certain first", done: "With the decided labels", unreadable: "Set aside" };
let timer;
let latest = 0;
let thumbnails = new Map();
const withLabels = new Set();

/** Whether the list has shown this reviewer what somebody else decided for the case. */
export const hasShownLabels = ({ number }) => withLabels.has(`${number} ${state.reviewer}`);

/** It goes on refreshing by itself, since other reviewers work too. A page that no longer exists becomes the last. */
export async function refreshQueue() {
  const [{ tab, offset }, ticket] = [state.listing, ++latest];
  try {
    const page = await get("cases", { state: tab, offset, limit: PAGE, clamp: true, reviewer: state.reviewer });
    if (ticket === latest) set({ queue: { ...page, tab }, listing: { tab, offset: page.offset } });
  } finally {
    clearTimeout(timer);
    timer = setTimeout(() => refreshQueue().catch(() => {}), state.queue?.progress.unranked ? 2000 : 10_000);
  }
}

function turnTo(tab, offset) {
  set({ listing: { tab, offset } });
  $("queue-list").scrollTop = 0;
  refreshQueue().catch((error) => set({ alert: error.message }));
}

watch(
  ({ queue }) => [queue],
  (queue) => queue && showProgress(queue),
);

function showProgress({ progress, overall, cases, drift, tab, offset }) {
  $("drift").hidden = !drift;
  $("drift-text").textContent = drift ?? "";
  const waiting = progress.open + progress.unranked;
  $("progress-text").textContent = progressInWords(overall);
  Object.assign($("progress"), { max: overall.cases || 1, value: overall.done });
  for (const name of Object.keys(TABS)) {
    $(`tab-${name}`).setAttribute("aria-pressed", name === tab);
    $(`tab-${name}`).lastChild.textContent = count(name === "open" ? waiting : progress[name]);
  }
  $("tab-unreadable").hidden = !progress.unreadable && tab !== "unreadable";
  const ranking = tab === "open" && progress.unranked ? ` · ranking ${count(progress.unranked)} more` : "";
  $("queue-note").textContent = cases.length || ranking ? NOTES[tab] + ranking : "No cases here.";
  $("earlier").disabled = offset === 0;
  $("further").disabled = offset + PAGE >= progress[tab];
}

// The rows are compared as text, so that a refresh that brings no news leaves them alone.
watch(
  ({ queue, review }) => [JSON.stringify(queue?.cases), review?.number],
  (_, current) => {
    const cases = state.queue?.cases ?? [];
    const focused = $("queue-list").contains(document.activeElement) && document.activeElement.hash;
    thumbnails = new Map(cases.map((entry) => [keyOf(entry), thumbnails.get(keyOf(entry)) ?? thumbnail(entry)]));
    fill($("queue-list"), cases.map((entry) => row(entry, current)));
    if (focused) $("queue-list").querySelector(`[href="${focused}"]`)?.focus();
  },
);

const keyOf = ({ number, digest }) => `${number} ${digest}`;

function thumbnail({ number, digest, problem }) {
  if (!imageColumns(state.model).length || problem) return null;
  const image = h("img", { alt: "" });
  loadPicture(image, number, 96).catch(() => thumbnails.delete(keyOf({ number, digest }))); // The next drawing tries again.
  return image;
}

function row({ number, digest, name, excerpt, label, probability, problem, decisions, holders, disputed, final }, current) {
  const isDone = state.queue.tab === "done";
  const labels = !isDone ? [label] : final !== null ? [final] : Object.values(decisions);
  const said = [...new Set(labels.map((one) => (one === null ? "second opinion" : labelName(one, state.model.target))))].join(", ");
  const aside = isDone ? Object.keys(decisions).join(", ") : probability !== null && percent(probability);
  const isMe = (who) => who.toLowerCase() === state.reviewer.toLowerCase();
  if (!Object.keys(decisions).every(isMe)) withLabels.add(`${number} ${state.reviewer}`);
  const holding = holders.map((holder) => (isMe(holder) ? "you" : holder));
  const link = h(
    "a",
    { href: `#case=${number}`, "aria-current": number === current && "true", title: name },
    thumbnails.get(keyOf({ number, digest })),
    h(
      "span.lines",
      {},
      h("span.clipped", {}, excerpt ?? caseName(name).replace(/^.*\//, "")),
      problem
        ? h("small.muted", {}, problem)
        : h("small.muted.row.spread", {}, h("span.clipped", {}, said), h("span.aside.clipped", {}, aside)),
      holding.length > 0 && h("small.holder.clipped", {}, `with ${holding.join(", ")}`),
      disputed && h("small.disputed", {}, "disputed"),
    ),
  );
  return h("li", {}, link);
}

watch(
  ({ isQueueOpen }) => [isQueueOpen],
  (isOpen) => {
    document.body.classList.toggle("drawer-open", isOpen);
    $("queue-toggle").setAttribute("aria-expanded", isOpen);
    if (isOpen) ($("queue-list").querySelector("a") ?? $("tab-open")).focus();
  },
);

const tabButton = ([name, text]) => h("button.quiet", { id: `tab-${name}`, onclick: () => turnTo(name, 0) }, text, h("small", {}));
const closeDrawer = () => set({ isQueueOpen: false });
fill($("tabs"), Object.entries(TABS).map(tabButton));
$("earlier").onclick = () => turnTo(state.queue.tab, state.queue.offset - PAGE);
$("further").onclick = () => turnTo(state.queue.tab, state.queue.offset + PAGE);
$("queue-toggle").onclick = () => set({ isQueueOpen: !state.isQueueOpen });
$("queue-list").addEventListener("click", closeDrawer);
$("main").addEventListener("focusin", closeDrawer);
$("main").addEventListener("pointerdown", closeDrawer);
$("queue").onkeydown = (event) => event.key === "Escape" && $("question-text").focus();
