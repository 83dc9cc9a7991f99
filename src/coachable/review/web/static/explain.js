// The dialog that explains the prediction.

import { get } from "./api.js";
import { $, fill, h } from "./dom.js";
import { inputOf } from "./examples.js";
import { state } from "./state.js";
import { spaced, title } from "./words.js";

$("why").onclick = async () => {
  const { number } = state.review;
  fill($("explanation-body"), h("p.muted", {}, "Working it out…"));
  $("explanation").showModal();
  const parts = await get(`cases/${number}/explanation`, { reviewer: state.reviewer, guesses: state.showsGuesses }).then(
    (found) => sections(found.shown),
    (error) => h("p.problem", { role: "alert" }, error.message),
  );
  if (state.review?.number === number) fill($("explanation-body"), parts);
};

function sections({ summary, headline, warnings, lead, rows, widest, change, decks, likeness, similar }) {
  const section = (heading, ...body) => h("section", {}, h("h3", {}, heading), ...body);
  const example = ({ label, preview }) => h("figure", {}, h("figcaption", {}, h("b", {}, spaced(label))), inputOf(preview, `A training case of ${label}`));
  return [
    ...warnings.map((text) => h("p.caution", {}, text)),
    section(summary, h("p.muted", {}, h("b", {}, spaced(headline)), ". ", lead), h("ol.shares", {}, rows.map((row) => share(row, widest)))),
    change && section("What would change it", h("p", {}, change)),
    ...decks.map(({ title, kind, note, cards, passages }) =>
      section(title, passages.length > 0 ? h("p.passages", {}, passages.flatMap(passage)) : h(`div.cards.${kind}`, {}, cards.map(card)), h("small.muted", {}, note)),
    ),
    similar.length > 0 && section("The most similar training cases", h("p.muted", {}, likeness), h("div.cards", {}, similar.map(example))),
  ];
}

function share({ name, value, share, text, is_concept: isConcept }, widest) {
  const bar = h(share < 0 ? "i.against" : "i.for", { style: { width: `${(50 * Math.abs(share)) / widest}%` } });
  return h(isConcept ? "li" : "li.rest", {}, h("span", {}, title(name), " ", h("small.muted", {}, spaced(value))), h("span.signed", {}, bar), h("b", {}, text));
}

const passage = ([text, names]) => (names.length ? [h("mark", {}, text), h("small.muted", {}, ` ${names.map(spaced).join(", ")} `)] : text);

function card({ concept, guess, picture, parts }) {
  const part = ([text, strength]) => h("span", { style: { background: `rgb(240 150 30 / ${0.5 * strength})` } }, text);
  const caption = h("figcaption", {}, h("b", {}, title(concept)), `: ${spaced(guess)}`);
  return h("figure", {}, caption, picture && h("img", { src: picture, alt: `Where the guess at ${concept} comes from` }), parts.map(part));
}
