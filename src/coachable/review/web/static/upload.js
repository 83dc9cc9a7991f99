// The dialog that adds cases: several images at once, or one case of any other kind.

import { later, remindOfUnsent } from "./actions.js";
import { request } from "./api.js";
import { claim } from "./claims.js";
import { onSubmit } from "./dialogs.js";
import { $, fill, h } from "./dom.js";
import { refreshQueue } from "./queue.js";
import { state, watch } from "./state.js";
import { caseName, count, title } from "./words.js";

let isSending = false;
const SPLITS = { train: "training", val: "validation", test: "test", calibration: "calibration" };

watch(
  ({ model }) => [model],
  (model) => model && prepare(model),
);

function prepare({ input_kind: kind, inputs, limits, parts }) {
  const formats = `${limits.formats.join(", ")}; each up to ${limits.bytes / 1e6} MB and ${limits.pixels / 1e6} megapixels.`;
  if (kind === "mixed") return prepareMixed(parts, limits);
  const files = h("input", { type: "file", multiple: true, required: true });
  const text = h("textarea", { rows: 7, required: true });
  const cells = inputs.map(() => h("input"));
  const fields = {
    image: [h("label", {}, "Images", files), h("small.muted", {}, formats)],
    text: [h("label", {}, "Text", text), h("small.muted", {}, `Up to ${count(limits.characters)} characters.`)],
    measurements: h("div.fields", {}, inputs.map((name, index) => h("label", {}, title(name), cells[index]))),
  };
  fill($("add-fields"), fields[kind]);
  const measured = () => JSON.stringify(Object.fromEntries(inputs.map((name, index) => [name, cells[index].value])));
  onSubmit("add", (form) => addAll({ image: [...files.files], text: [text.value], measurements: [measured()] }[kind], form));
}

/** A field for each column, and any may stay empty. */
function prepareMixed(parts, limits) {
  const make = { image: () => h("input", { type: "file" }), text: () => h("textarea", { rows: 4 }), measurements: () => h("input") };
  const controls = new Map(parts.flatMap(({ kind, columns }) => columns.map((name) => [name, make[kind]()])));
  const labelled = (name) => h("label", {}, title(name), controls.get(name));
  const groups = parts.map(({ kind, columns }) => (kind === "measurements" ? h("div.fields", {}, columns.map(labelled)) : labelled(columns[0])));
  fill($("add-fields"), groups, h("small.muted", {}, `Leave empty what the case lacks. Up to ${(limits.bytes * 0.75) / 1e6} MB in all.`));
  onSubmit("add", async (form) => {
    const cell = async ([name, { files, value }]) => [name, files?.length ? await inBase64(files[0]) : value];
    await addAll([new Blob([JSON.stringify(Object.fromEntries(await Promise.all([...controls].map(cell))))])], form);
  });
}

const inBase64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result.split(",").at(-1)), onerror: () => reject(reader.error) });
    reader.readAsDataURL(file);
  });

/** One new case opens at once. Otherwise the dialog stays, and says what became of each. */
async function addAll(bodies, form) {
  const isSingle = bodies.length === 1;
  const results = [];
  fill($("added"));
  isSending = true;
  for (const body of bodies) {
    const row = h("li", {}, `Sending ${results.length + 1} of ${bodies.length}…`);
    $("added").append(row);
    row.scrollIntoView({ block: "nearest" });
    results.push(await add(body, isSingle).catch((error) => ({ error })));
    fill(row, body.name && h("b", {}, `${body.name}: `), outcome(results.at(-1)));
  }
  isSending = false;
  refreshQueue().catch(() => {});
  const isRefused = results.some(({ error }) => error);
  if (!isRefused) form.reset();
  if (isSingle && !isRefused && $("add").open && !results[0].duplicate && !results[0].split) return open(results[0].number);
  claim().catch(() => {}); // The reviewer keeps their own case.
  if ($("add").open) return;
  if (isRefused) $("add").showModal();
  else goOn();
}

async function add(body, claims) {
  const { bytes } = state.model.limits;
  if (body.size > bytes) throw new Error(`This file is larger than ${bytes / 1e6} MB.`);
  const query = new URLSearchParams({ name: body.name ?? "", reviewer: state.reviewer, claim: claims });
  return (await request(`cases?${query}`, { method: "POST", body })).json();
}

function outcome({ error, number, name, duplicate, split }) {
  if (error) return h("span.refused", {}, `Not added. ${error.message}`);
  return [
    duplicate ? `A duplicate of ${caseName(name)}, so not added again. ` : "Added. ",
    split && `It is one of the model's ${SPLITS[split]} cases. `,
    h("button.link", { type: "button", onclick: () => open(number) }, "Open"),
  ];
}

function open(number) {
  $("add").close();
  if (!remindOfUnsent()) location.hash = `case=${number}`;
}

/** A reviewer who had no case gets one. */
function goOn() {
  const hasAdded = $("added").hasChildNodes();
  fill($("added"));
  if (hasAdded && !location.hash) later();
}

$("add").onclose = () => isSending || $("add").open || goOn();
