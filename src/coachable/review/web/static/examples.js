// Typical training cases of a concept's values: small ones beside the choices, and all of them large in a dialog.

import { get } from "./api.js";
import { $, fill, h } from "./dom.js";
import { set, state } from "./state.js";
import { spaced, title } from "./words.js";

const PATIENCE = 2000;

/** Late examples appear with the next question, since a choice that moves could be clicked by mistake. */
export function loadExamples() {
  const loading = get("examples").then((examples) => set({ examples }), () => {});
  return Promise.race([loading, new Promise((resume) => setTimeout(resume, PATIENCE))]);
}

/** The values that have examples. Those of a continuous concept are a low, a middle and a high number. */
export function exampleValues({ name, kind, values }) {
  const typical = state.examples[name] ?? {};
  const all = kind === "continuous" ? Object.keys(typical).toSorted((a, b) => a - b) : values;
  return all.filter((value) => Object.hasOwn(typical, value) && typical[value].some(({ preview }) => preview.picture || preview.text));
}

/** A button that enlarges the examples. It lies outside the choice, so it never answers. */
export function examplesOf(concept, value) {
  if (!exampleValues(concept).includes(value)) return null;
  const previews = state.examples[concept.name][value].map(({ preview }) => preview);
  const pictures = previews.filter(({ picture }) => picture).map(({ picture }) => h("img", { src: picture, alt: "" }));
  const about = { type: "button", title: "Enlarge", "aria-label": `Examples of ${spaced(value)}`, tabindex: -1, onclick: () => enlarge(concept, value) };
  return h("button.examples", about, pictures.length ? pictures : h("q", {}, previews[0].text));
}

export function enlarge(concept, chosen) {
  const row = (value) => {
    const cases = state.examples[concept.name][value].map(({ preview }) => h("figure", {}, inputOf(preview, `A typical case of ${value}`)));
    return h("section", { "aria-current": value === chosen && "true" }, h("h3", {}, spaced(value)), h("div.cards", {}, cases));
  };
  $("gallery-title").textContent = `${title(concept.name)}: typical cases`;
  fill($("gallery-body"), exampleValues(concept).map(row));
  $("gallery").dataset.kind = concept.kind;
  $("gallery").showModal();
  $("gallery").querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
}

export function inputOf({ picture, text, values }, alt) {
  return [picture && h("img", { src: picture, alt }), text && h("q", {}, text), values.length > 0 && h("small", {}, values.map((pair) => pair.join(" ")).join(", "))];
}
