// The input of a case. An image zooms by button, key, wheel or pinch, and moves by dragging or scrolling.

import { $, fill, h } from "./dom.js";
import { imageColumns, state, watch } from "./state.js";
import { title } from "./words.js";

const stage = $("stage");
const pointers = new Map();
let zoom = 1;

/** `retry` loads an image again that has failed. */
export function showInputs(retry) {
  watch(
    ({ review, picture }) => [review?.number, picture, review?.digest],
    (number, picture) => number && showInput(state.review, picture, retry),
  );
}

function showInput(review, picture, retry) {
  const images = imageColumns(state.model);
  const written = [
    images.length > 1 && h("p.muted", {}, `From the left: ${images.map(title).join(", ")}`),
    review.measurements && measurements(review.measurements),
    review.text !== null && h("blockquote", { dir: "auto" }, review.text),
  ].filter(Boolean);
  $("case").dataset.kind = images.length ? "image" : state.model.input_kind;
  $("beside").hidden = !images.length || !written.length;
  fill($("beside"), images.length > 0 && written);
  if (!images.length) fill(stage, written);
  else if (picture instanceof Error) fill(stage, failure(picture, retry));
  else fill(stage, picture && Object.assign(picture, { alt: `The image of ${review.name}`, draggable: false }));
  zoomTo(1);
}

function failure({ message }, onclick) {
  const retry = h("button", { onclick }, "Try again");
  return h("div.failure", { role: "alert" }, h("b", {}, "The image could not be loaded."), h("p", {}, message), retry);
}

function measurements(values) {
  const pair = ([name, value]) => h("div", {}, h("dt", {}, title(name)), h("dd", {}, value || "not given"));
  return h("dl", {}, Object.entries(values).map(pair));
}

/** The point under (x, y) on the screen stays where it is. By default, that is the middle. */
function zoomTo(wanted, x, y) {
  const box = stage.getBoundingClientRect();
  const [left, top] = x === undefined ? [box.width / 2, box.height / 2] : [x - box.left, y - box.top];
  const factor = Math.min(Math.max(wanted, 1), 16) / zoom;
  const target = [(stage.scrollLeft + left) * factor - left, (stage.scrollTop + top) * factor - top];
  zoom *= factor;
  stage.style.setProperty("--zoom", zoom);
  stage.classList.toggle("zoomed", zoom > 1.001);
  stage.scrollTo(...(zoom > 1.001 && isImage() ? target : [0, 0]));
}

const isImage = () => state.picture instanceof Image;
const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY) || 1;

$("zoom-in").onclick = () => zoomTo(zoom * 1.5);
$("zoom-out").onclick = () => zoomTo(zoom / 1.5);
$("zoom-fit").onclick = () => zoomTo(1);
stage.ondblclick = (event) => isImage() && zoomTo(zoom > 1.001 ? 1 : 3, event.clientX, event.clientY);

stage.onwheel = (event) => {
  if (!isImage()) return;
  event.preventDefault();
  zoomTo(zoom * Math.exp(-event.deltaY / 400), event.clientX, event.clientY);
};

stage.onpointerdown = (event) => {
  if (!isImage()) return;
  pointers.set(event.pointerId, event);
  stage.setPointerCapture(event.pointerId);
};

stage.onpointermove = (event) => {
  const last = pointers.get(event.pointerId);
  if (!last) return;
  pointers.set(event.pointerId, event);
  const other = [...pointers.values()].find((pointer) => pointer !== event);
  if (other) zoomTo((zoom * distance(event, other)) / distance(last, other), other.clientX, other.clientY);
  else stage.scrollBy(last.clientX - event.clientX, last.clientY - event.clientY);
};

stage.onpointerup = stage.onpointercancel = (event) => pointers.delete(event.pointerId);

for (const name of ["brightness", "contrast"]) {
  $(name).oninput = () => stage.style.setProperty(`--${name}`, 2 ** $(name).value);
}

// An adjustment holds only while its sliders show, so that nobody judges an altered picture unawares.
$("adjust-toggle").onclick = () => {
  $("adjust").hidden = !$("adjust").hidden;
  $("adjust-toggle").setAttribute("aria-expanded", !$("adjust").hidden);
  stage.classList.toggle("adjusted", !$("adjust").hidden);
};
