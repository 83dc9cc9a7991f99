// The forms that open over the page.

import { Refusal, request } from "./api.js";
import { $, fill, h } from "./dom.js";
import { ranked } from "./panels.js";
import { numberInput, typical } from "./question.js";
import { count, inWords, percent, title } from "./words.js";

/** The dialog closes when `work` has succeeded, and else says why not. Then `after` gets the result. */
export function onSubmit(id, work, after) {
  const [form, problem] = [$(id).querySelector("form"), $(id).querySelector(".problem")];
  form.onsubmit = async (event) => {
    event.preventDefault();
    const send = form.querySelector("button.primary");
    send.disabled = true;
    try {
      const result = await work(form);
      problem.textContent = "";
      $(id).close();
      after(result);
    } catch (error) {
      problem.textContent = error.message;
    } finally {
      send.disabled = false;
    }
  };
}

export function prepareUpload({ input_kind: kind, inputs, limits }, onAdded) {
  const formats = `${limits.formats.join(", ")}; up to ${limits.bytes / 1e6} MB and ${limits.pixels / 1e6} megapixels.`;
  const file = h("input", { type: "file", required: true });
  const text = h("textarea", { rows: 7, required: true });
  const cells = inputs.map(() => h("input"));
  const fields = {
    image: [h("label", {}, "Image", file), h("small.muted", {}, formats)],
    text: [h("label", {}, "Text", text), h("small.muted", {}, `Up to ${count(limits.characters)} characters.`)],
    measurements: h("div.fields", {}, inputs.map((name, index) => h("label", {}, title(name), cells[index]))),
  };
  fill($("add-fields"), fields[kind]);

  const upload = async (form) => {
    const measured = Object.fromEntries(inputs.map((name, index) => [name, cells[index].value]));
    const body = { image: file.files[0], text: text.value, measurements: JSON.stringify(measured) }[kind];
    if (body.size > limits.bytes) throw new Refusal(413, `This file is larger than ${limits.bytes / 1e6} MB.`);
    const query = new URLSearchParams({ name: body.name ?? "" });
    const { number } = await (await request(`cases?${query}`, { method: "POST", body })).json();
    form.reset();
    return number;
  };
  onSubmit("add", upload, onAdded);
}

export function askForLabel(prediction, target, onLabel) {
  const isClass = prediction.probability !== null;
  const option = ([label, probability]) => h("option", { value: label }, `${inWords(label)} (${percent(probability)})`);
  const size = Math.min(target.values.length, 8);
  const field = isClass ? h("select", { size, required: true }, ranked(prediction).map(option)) : numberInput({});
  if (isClass) field.value = prediction.label;
  field.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    field.form.requestSubmit();
  };
  fill($("relabel-field"), h("label", {}, title(target.name), field), !isClass && typical(target));
  onSubmit("relabel", () => (isClass ? field.value : field.valueAsNumber), onLabel);
  $("relabel").showModal();
}

for (const button of document.querySelectorAll("[data-opens]")) button.onclick = () => $(button.dataset.opens).showModal();
for (const button of document.querySelectorAll("[data-closes]")) button.onclick = () => button.closest("dialog").close();
