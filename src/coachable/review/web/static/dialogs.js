// What the dialogs share, and the two small ones: signing in, and confirming.

import { get } from "./api.js";
import { $ } from "./dom.js";
import { isInRange, isOnScale, scaleInWords } from "./numbers.js";
import { set, state } from "./state.js";
import { amount, exact, spaced } from "./words.js";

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

/** It cannot be dismissed while the page lacks a name or the token, since there would be nothing to see. */
export function signIn({ needsToken = false, then }) {
  const dialog = $("sign-in");
  let isNeeded = needsToken || !state.reviewer;
  $("token-field").hidden &&= !needsToken;
  dialog.querySelector("form").reviewer.value ||= state.reviewer ?? "";
  dialog.querySelector("form").onlyLooks.checked = state.onlyLooks;
  dialog.oncancel = (event) => isNeeded && event.preventDefault();
  dialog.onclose = () => isNeeded && dialog.showModal(); // A browser lets the second Escape through.
  onSubmit("sign-in", async (form) => {
    if (form.token.value) sessionStorage.setItem("token", form.token.value.trim());
    await get("model").catch((error) => {
      throw error.status === 401 ? new Error("That token is not the server's.") : error;
    });
    set({ reviewer: form.reviewer.value.replace(/\s+/g, " ").trim(), onlyLooks: form.onlyLooks.checked });
    for (const field of ["reviewer", "onlyLooks"]) localStorage.setItem(field, state[field]);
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
export async function confirmNumber({ name, scale }, number, { isEstimate = false } = {}) {
  if ((isEstimate ? isInRange : isOnScale)(number, scale)) return true;
  const shown = (isEstimate ? amount : exact)(number);
  const text = `In the training data, ${spaced(name)} is ${scaleInWords(scale)}.`;
  return confirm({ heading: `${shown} is off the scale`, text, yes: `Use ${shown}`, no: "Go back" });
}

/** A dialog that was opened about one case must not outlive it. */
export function closeCaseDialogs() {
  for (const id of ["confirm", "relabel", "explanation"]) $(id)?.close();
}

for (const button of document.querySelectorAll("[data-opens]")) button.onclick = () => $(button.dataset.opens).showModal();
for (const button of document.querySelectorAll("[data-closes]")) button.onclick = () => button.closest("dialog").close();
