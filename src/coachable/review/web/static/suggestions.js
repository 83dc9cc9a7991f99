// The dialog in which an expert looks at what the model sees beyond its concepts, and names it as a new concept.

import { get, post, request } from "./api.js";
import { confirm, onSubmit } from "./dialogs.js";
import { $, fill, h } from "./dom.js";
import { inputOf } from "./examples.js";
import { set, state, watch } from "./state.js";
import { count } from "./words.js";

const ENOUGH = 40;
const form = $("naming").querySelector("form");

function end({ preview, maps }, side) {
  const map = ({ picture, parts, peak }) =>
    picture ? h("img", { src: picture, alt: "What puts it there is bright." }) : h("small.muted", {}, `Mostly from: ${parts.map(([name]) => name).join(", ") || peak}`);
  return h("figure", {}, h("figcaption.muted", {}, side), h("div.beside", {}, inputOf(preview, `A case at the ${side.toLowerCase()} end`), maps.map(map)));
}

function draw({ summary, suggestions }, then) {
  const section = ({ title, remarks, pairs }, position) =>
    h(
      "section",
      {},
      h("div.row.spread", {}, h("h3", {}, title), h("button.primary", { "aria-label": `Name suggestion ${position + 1}`, onclick: () => name(position, then) }, "Name it")),
      remarks.map((text) => h("p.muted", {}, text)),
      pairs.map(([low, high]) => h("div.pair", {}, end(low, "Low"), end(high, "High"))),
    );
  fill($("suggestions-body"), h("p", {}, summary), suggestions.map(section));
}

function name(suggestion, then) {
  onSubmit("naming", async () => {
    const values = form.choices.value.split(/[\n;,]/).map((value) => value.trim()).filter(Boolean);
    await post("concepts", { reviewer: state.reviewer, name: form.concept.value, kind: form.kind.value, values, suggestion });
    for (const id of ["naming", "suggestions"]) $(id).close();
    form.reset();
    then();
  });
  $("naming").showModal();
}

/** `then` goes on to the next case, once the concepts have changed. */
export function useSuggestions(then) {
  $("suggest").onclick = async () => {
    fill($("suggestions-body"), h("p.muted", {}, "Working it out…"));
    $("suggestions").showModal();
    await get("suggestions").then(
      (found) => draw(found, then),
      (error) => fill($("suggestions-body"), h("p.problem", {}, error.message)),
    );
  };
  $("name-own").onclick = () => name(null, then);

  async function withdraw(name) {
    const text = "It is no longer asked or learnt. Its ratings stay in the store.";
    if (!(await confirm({ heading: `Withdraw “${name}”?`, text, yes: "Withdraw it", no: "Keep it" }))) return;
    await request(`concepts?${new URLSearchParams({ name })}`, { method: "DELETE" }).then(then, (error) => set({ alert: error.message }));
  }

  watch(
    ({ progress }) => [progress],
    (progress) => {
      $("suggest").hidden = progress?.split !== "train";
      const advice = (rated) => (rated < ENOUGH ? `Rate about ${ENOUGH}.` : "That is enough for coachable update --store.");
      const note = ([name, rated]) =>
        h("p.warning", {}, `New concept “${name}”: ${count(rated)} rated. ${advice(rated)} `, h("button.link", { onclick: () => withdraw(name) }, "Withdraw"));
      fill($("notices"), Object.entries(progress?.named ?? {}).map(note));
    },
  );
}
