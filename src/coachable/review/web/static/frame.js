// What every page has: who is signed in, the model, alerts, and the preferences that the browser remembers.

import { get } from "./api.js";
import { signIn } from "./dialogs.js";
import { $, fill, h } from "./dom.js";
import { set, state, watch } from "./state.js";

watch(
  ({ model, reviewer, onlyLooks }) => [model, reviewer, onlyLooks],
  (model, reviewer, onlyLooks) => {
    $("model-name").textContent = model?.name ?? "";
    $("reviewer").textContent = reviewer ? reviewer + (onlyLooks ? " (looking)" : "") : "Sign in";
  },
);

watch(
  ({ alert }) => [alert],
  (text) => fill($("alert"), text && [h("span", {}, text), h("button", { onclick: () => set({ alert: null }) }, "Close")]),
);

for (const box of document.querySelectorAll("[data-preference]")) {
  const field = box.dataset.preference;
  box.checked = state[field];
  box.onchange = () => {
    (field === "showsGuesses" ? sessionStorage : localStorage).setItem(field, box.checked);
    set({ [field]: box.checked });
  };
}

/** Shows why a step failed. Where the token is missing, it is asked for and the page starts again. */
export function report(error, start) {
  if (error.status === 401) signIn({ needsToken: true, then: start });
  else set({ alert: error.message });
}

export async function loadModel() {
  set({ model: await get("model") });
}
