// The frame of the page, and its start. The other modules each draw one part of the state.

import { download, later, onAddressChange, remindOfUnsent, remove, retryPicture, start, undo } from "./actions.js";
import { release } from "./claims.js";
import { signIn } from "./dialogs.js";
import { $, fill, h } from "./dom.js";
import { useKeys } from "./keys.js";
import "./panels.js";
import { activeControl } from "./question.js";
import { set, state, watch } from "./state.js";
import "./upload.js";
import { showInputs } from "./viewer.js";
import { caseName } from "./words.js";

watch(
  ({ model, reviewer, onlyLooks }) => [model, reviewer, onlyLooks],
  (model, reviewer, onlyLooks) => {
    $("model-name").textContent = model?.name ?? "";
    $("reviewer").textContent = reviewer ? reviewer + (onlyLooks ? " (looking)" : "") : "Sign in";
  },
);

watch(
  ({ review }) => [review?.name, review?.is_upload],
  (name, isUpload) => {
    $("remove").hidden = !isUpload;
    $("case-name").textContent = name ? caseName(name) : "";
    document.title = name ? `${caseName(name)} · coachable review` : "coachable review";
  },
);

watch(
  ({ isIdle, queue }) => [isIdle, queue?.progress],
  (isIdle, progress) => {
    if (!progress) return;
    const appears = isIdle && $("empty").hidden;
    $("empty").hidden = !isIdle;
    if (!isIdle) return;
    [$("empty-title").textContent, $("empty-text").textContent] =
      progress.open + progress.unranked
        ? ["Nothing for you right now", "The remaining cases are with other reviewers."]
        : progress.done
          ? ["All done", "Every case has a decision. Export the answers to train the next model on them."]
          : ["The queue is empty", "Add cases here, or start the server with a table or folder of cases."];
    if (appears) $("empty-title").focus();
  },
);

watch(
  ({ alert }) => [alert],
  (text) => fill($("alert"), text && [h("span", {}, text), h("button", { onclick: () => set({ alert: null }) }, "Close")]),
);

watch(
  ({ toast }) => [toast],
  (toast) => {
    const button = toast?.undoes && h("button", { "data-key": "z", onclick: undo }, "Undo");
    const onanimationend = () => set({ toast: null });
    fill($("toast"), toast && h("div", { onanimationend }, h("span.clipped", {}, toast.text), button));
  },
);

/** A checkbox for a field of the state, which this browser remembers. */
function preference(id, field) {
  $(id).checked = state[field];
  $(id).onchange = () => {
    localStorage.setItem(id, $(id).checked);
    set({ [field]: $(id).checked });
  };
}

preference("guesses", "showsGuesses");
preference("examples", "showsExamples");
preference("shortcuts", "usesKeys");
$("again").onclick = later;
$("export").onclick = download;
$("remove").onclick = remove;
$("reviewer").onclick = () => signIn({ then: () => release().then(start) });
$("queue-list").addEventListener("click", (event) => event.target.closest("a") && remindOfUnsent() && event.preventDefault());
addEventListener("hashchange", onAddressChange);
showInputs(retryPicture);
useKeys(activeControl);
start();
