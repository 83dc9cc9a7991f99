// What the dialogs share, and the two small ones: signing in, and confirming.

import { get } from "./api.js";
import { $, h } from "./dom.js";
import { isInRange, isOnScale, scaleInWords } from "./numbers.js";
import { set, state } from "./state.js";
import { exact, spaced } from "./words.js";

/** Runs `work` when the dialog's form is sent, and shows why it failed, if it does. */
export function onSubmit(id, work) {
  const [form, problem] = [$(id).querySelector("form"), $(id).querySelector(".problem")];
  let isSending = false;
  problem.textContent = "";
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (isSending) return;
    [isSending, problem.textContent] = [true, ""];
    await work(form).catch((error) => (problem.textContent = error.message));
    isSending = false;
  };
}

document.body.append(
  h(
    "dialog",
    { id: "sign-in", "aria-labelledby": "sign-in-title" },
    h(
      "form",
      {},
      h("h2", { id: "sign-in-title" }, "Who are you?"),
      h("p.muted", {}, "Your work is saved under this name. Use it again to go on where you stopped."),
      h("label", {}, "Your name ", h("input", { name: "reviewer", required: true, maxlength: 80, pattern: ".*\\S.*", autocomplete: "name" })),
      h("label.check", {}, h("input", { name: "onlyLooks", type: "checkbox" }), "I'm only looking, and will change nothing"),
      h("label", { id: "token-field", hidden: true }, "Access token ", h("input", { name: "token", type: "password", autocomplete: "off" })),
      h("p.problem", { role: "alert" }),
      h("p.row.end", {}, h("button.primary", {}, "Start")),
    ),
  ),
  h(
    "dialog",
    { id: "confirm", role: "alertdialog", "aria-labelledby": "confirm-heading", "aria-describedby": "confirm-text" },
    h("h2", { id: "confirm-heading" }),
    h("p", { id: "confirm-text" }),
    h("p.row.end", {}, h("button", { id: "confirm-yes" }), h("button.primary", { id: "confirm-no", "data-closes": true, autofocus: true })),
  ),
);

/**
 * It cannot be dismissed while the page lacks a name or the token, since there would be nothing to see.
 * `leave` is called with the new name while the earlier person is still signed in.
 */
export function signIn({ needsToken = false, needsName = true, mayLook = true, leave, then }) {
  const [dialog, { reviewer, onlyLooks }] = [$("sign-in"), $("sign-in").querySelector("form")];
  let isNeeded = needsToken || (needsName && !state.reviewer) || (state.onlyLooks && !mayLook);
  $("token-field").hidden &&= !needsToken;
  reviewer.value ||= state.reviewer ?? "";
  [onlyLooks.checked, onlyLooks.parentElement.hidden] = [state.onlyLooks && mayLook, !mayLook];
  dialog.oncancel = (event) => isNeeded && event.preventDefault();
  dialog.onclose = () => isNeeded && dialog.showModal(); // A browser lets the second Escape through.
  onSubmit("sign-in", async (form) => {
    if (form.token.value) sessionStorage.setItem("token", form.token.value.trim());
    await get("model").catch((error) => {
      throw error.status === 401 ? new Error("That token is not the server's.") : error;
    });
    const person = { reviewer: reviewer.value.replace(/\s+/g, " ").trim(), onlyLooks: onlyLooks.checked };
    await leave?.(person.reviewer);
    for (const storage of [localStorage, sessionStorage]) Object.assign(storage, person);
    set(person);
    isNeeded = false;
    dialog.close();
    then();
  });
  if (!dialog.open) dialog.showModal();
}

/** Resolves to whether the reviewer agreed. The focus starts on the refusal, so a second Enter agrees to nothing. */
export function confirm({ heading, text, yes, no }) {
  for (const [part, words] of Object.entries({ heading, text, yes, no })) $(`confirm-${part}`).textContent = words;
  $("confirm").showModal();
  return new Promise((resolve) => {
    $("confirm-yes").onclick = () => {
      $("confirm").close();
      resolve(true);
    };
    $("confirm").onclose = () => $("confirm").open || resolve(false);
  });
}

/** Resolves to true at once for a number on the concept's scale. */
export async function confirmNumber({ name, scale }, number) {
  if (isOnScale(number, scale)) return true;
  if (scale.declared && !isInRange(number, scale)) return true; // The server refuses it, and says why.
  const shown = exact(number);
  const text = `In the training data, ${spaced(name)} is ${scaleInWords(scale)}.`;
  return confirm({ heading: `${shown} is off the scale`, text, yes: `Use ${shown}`, no: "Go back" });
}

/** A dialog that was opened about one case must not outlive it. */
export function closeCaseDialogs() {
  for (const id of ["confirm", "relabel", "explanation", "gallery"]) $(id)?.close();
}

for (const button of document.querySelectorAll("[data-opens]")) button.onclick = () => $(button.dataset.opens).showModal();
for (const button of document.querySelectorAll("[data-closes]")) button.onclick = () => button.closest("dialog").close();
