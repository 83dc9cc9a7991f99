// A key presses the control that lists it in `data-key`, so the keyboard can do only what the page shows.

import { $, remembered } from "./dom.js";

remembered("shortcuts", () => document.body.classList.toggle("no-keys", !$("shortcuts").checked));
document.body.classList.toggle("no-keys", !$("shortcuts").checked);

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (event.repeat && key === "enter") event.preventDefault(); // Else it would answer the next question unseen.
  if (event.repeat || !$("shortcuts").checked || isMeantFor(event.target, key)) return;
  const controls = [...document.querySelectorAll("[data-key]")].filter((control) => !control.closest("[hidden]"));
  const control = controls.find(({ dataset }) => dataset.key.split(" ").includes(key));
  if (!control) return;
  event.preventDefault();
  control.click();
});

function isMeantFor(element, key) {
  if (key === "enter") return element.matches("a, button, [type=number]");
  return element.matches("[type=number]") && /^[\d.,e+-]$/.test(key);
}

// Nor may the second half of a double click.
$("main").addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("#question button, #verdict button")) {
    event.stopPropagation();
    event.preventDefault();
  }
}, true);
