// The dialog that explains the prediction, and the typical examples beside a question's choices.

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

$("why").onclick = async () => {
  const { number } = state.review;
  fill($("explanation-body"), h("p.muted", {}, "Working it out…"));
  $("explanation").showModal();
  const parts = await get(`cases/${number}/explanation`, { reviewer: state.reviewer }).then(
    (found) => sections(found.shown),
    (error) => h("p.problem", { role: "alert" }, error.message),
  );
  if (state.review?.number === number) fill($("explanation-body"), parts);
};

function sections({ headline, warnings, lead, rows, widest, change, decks, similar }) {
  const section = (heading, ...body) => h("section", {}, h("h3", {}, heading), ...body);
  const example = ({ label, preview }) => h("figure", {}, h("figcaption", {}, h("b", {}, spaced(label))), input(preview, `A training case of ${label}`));
  return [
    ...warnings.map((text) => h("p.caution", {}, text)),
    section(spaced(headline), h("p.muted", {}, lead), h("ol.shares", {}, rows.map((row) => share(row, widest)))),
    change && section("What would change it", h("p", {}, spaced(change))),
    ...decks.map(({ input, kind, note, cards }) =>
      section(`Where, in ${spaced(input)}`, h(`div.cards.${kind}`, {}, cards.map(card)), h("small.muted", {}, `What speaks for each guess is ${kind === "image" ? "bright" : "orange"}. ${note}`)),
    ),
    similar.length > 0 && section("The most similar training cases", h("div.cards", {}, similar.map(example))),
  ];
}

function share({ name, value, share, text, is_concept: isConcept }, widest) {
  const bar = h(share < 0 ? "i.against" : "i.for", { style: { width: `${(50 * Math.abs(share)) / widest}%` } });
  return h(isConcept ? "li" : "li.rest", {}, h("span", {}, title(name), " ", h("small.muted", {}, spaced(value))), h("span.signed", {}, bar), h("b", {}, text));
}

function card({ concept, guess, picture, parts }) {
  const part = ([text, strength]) => h("span", { style: { background: `rgb(240 150 30 / ${0.5 * strength})` } }, text);
  const caption = h("figcaption", {}, h("b", {}, title(concept)), `: ${spaced(guess)}`);
  return h("figure", {}, caption, picture && h("img", { src: picture, alt: `Where the guess at ${concept} comes from` }), parts.map(part));
}

function input({ picture, text, values }, alt) {
  return [picture && h("img", { src: picture, alt }), text && h("q", {}, text), values.length > 0 && h("small", {}, values.map((pair) => pair.join(" ")).join(", "))];
}
