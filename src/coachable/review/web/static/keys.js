// A key is part of an answer, or presses the control that lists it in `data-key`. So it does only what the page shows.

import { $ } from "./dom.js";
import { state, watch } from "./state.js";
import { ignoreInput } from "./steps.js";

/** These change only the view, so they work at any time. */
const VIEW_KEYS = ["+", "=", "-", "_", "f", "g", "q", "?"];

watch(
  ({ usesKeys }) => [usesKeys],
  (usesKeys) => document.body.classList.toggle("no-keys", !usesKeys),
);

function onKey(event, activeControl) {
  const { target } = event;
  if (event.ctrlKey || event.metaKey || document.querySelector("dialog[open]")) return;
  // A field that has the focus owns the keyboard. From there, a shortcut needs Alt.
  const isInField = target.matches("input:not([type=checkbox], [type=range]), textarea");
  const key = (event.altKey ? isInField && event.code.match(/^Key(.)$/)?.[1] : event.key)?.toLowerCase?.();
  if (!key || (key === "enter" && target.closest("header, nav"))) return;
  const isTyping = isInField && !event.altKey;
  const control = !isTyping && state.usesKeys && activeControl()?.takes(key, target) ? activeControl() : null;
  const acts = control || key === "enter" || (/^\S$/.test(key) && (isTyping || !VIEW_KEYS.includes(key)));
  if (acts && state.phase !== "ready") {
    event.preventDefault();
    return ignoreInput();
  }
  if (event.repeat && (key === "enter" || control)) return event.preventDefault();
  if (isTyping) return;
  if (control) return control.press(key, event);
  const buttons = [...document.querySelectorAll("[data-key]")].filter((button) => !button.closest("[hidden]"));
  const button = state.usesKeys && buttons.find(({ dataset }) => dataset.key.split(" ").includes(key));
  if (!button) return;
  event.preventDefault();
  if (!event.repeat) button.click();
}

/** `activeControl` gives the control that the keys go to, if there is one that can be used. */
export const useKeys = (activeControl) => document.addEventListener("keydown", (event) => onKey(event, activeControl), true);

// The second half of a double click would act on something unseen too.
$("main").addEventListener("click", (event) => {
  if (event.detail > 1 && state.phase !== "ready" && !event.target.closest("#input")) {
    event.stopPropagation();
    event.preventDefault();
  }
}, true);
