// The review page's start, and what it says about the case as a whole. The other modules each draw one part.

import { changeReviewer, download, later, onAddressChange, remindOfUnsent, remove, retryPicture, start, undo } from "./actions.js";
import { $, fill, h } from "./dom.js";
import "./explain.js";
import { useKeys } from "./keys.js";
import "./panels.js";
import { activeControl } from "./question.js";
import { set, watch } from "./state.js";
import "./upload.js";
import { showInputs } from "./viewer.js";
import { asSaid, caseName, counted } from "./words.js";

watch(
  ({ review, onlyLooks }) => [review?.name, review?.can_remove, onlyLooks],
  (name, canRemove, onlyLooks) => {
    $("remove").hidden = !canRemove || onlyLooks;
    for (const button of document.querySelectorAll("[data-opens=add]")) button.disabled = onlyLooks;
    $("case-name").textContent = name ? caseName(name) : "";
    document.title = name ? `${caseName(name)} · coachable review` : "coachable review";
  },
);

watch(
  ({ review, holders, onlyLooks }) => [review, holders.join(", "), holders.length, onlyLooks],
  (review, names, count, onlyLooks) => {
    const note = (id, text) => h("p.warning", { id }, text);
    fill(
      $("notices"),
      review && [
        onlyLooks && note("looking", "You are only looking. To answer, click your name."),
        review.prediction.unfamiliar && note("unfamiliar", "Unfamiliar input: it is unlike the cases that the model has learnt from."),
        review.is_second_opinion && note("second-opinion", "Second opinion: a colleague has decided this case. Their answers are hidden."),
        review.final !== null && note("final", `${review.settled_by} has made the final decision: ${asSaid(review.final)}. Your own will not change it.`),
        count > 0 && note("holders", `${names} ${count > 1 ? "are" : "is"} working on this case too.`),
      ],
    );
  },
);

function whyIdle({ progress, overall }) {
  const open = [
    progress.open + progress.unranked > 0 && "The remaining cases are with other reviewers.",
    overall.second_opinions > 0 && `Waiting for a second opinion: ${counted(overall.second_opinions, "case")}.`,
    overall.disputed > 0 && `Disputed, and to be settled on the team's page: ${counted(overall.disputed, "case")}.`,
  ].filter(Boolean);
  if (open.length) return ["Nothing for you right now", open.join(" ")];
  if (overall.done) return ["All done", "Every case has a decision. The team's page shows what the model has learnt."];
  return ["The queue is empty", "Add cases here, or start the server with a table or folder of cases."];
}

watch(
  ({ isIdle, queue }) => [isIdle, queue],
  (isIdle, queue) => {
    if (!queue) return;
    const appears = isIdle && $("empty").hidden;
    $("empty").hidden = !isIdle;
    if (!isIdle) return;
    [$("empty-title").textContent, $("empty-text").textContent] = whyIdle(queue);
    if (appears) $("empty-title").focus();
  },
);

watch(
  ({ toast }) => [toast],
  (toast) => {
    const button = toast?.undoes && h("button", { "data-key": "z", onclick: undo }, "Undo");
    const onanimationend = () => set({ toast: null });
    fill($("toast"), toast && h("div", { onanimationend }, h("span.clipped", {}, toast.text), button));
  },
);

$("again").onclick = later;
$("export").onclick = download;
$("remove").onclick = remove;
$("reviewer").onclick = changeReviewer;
$("queue-list").addEventListener("click", (event) => event.target.closest("a") && remindOfUnsent() && event.preventDefault());
addEventListener("hashchange", onAddressChange);
showInputs(retryPicture);
useKeys(activeControl);
start();
