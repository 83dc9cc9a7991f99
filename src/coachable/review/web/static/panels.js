// What the model holds, what it has been told, and what it advises.

import { accept, answer, decideNone, later, pick } from "./actions.js";
import { $, fill, h, keyButton } from "./dom.js";
import { isInRange, isOnScale, scaleInWords } from "./numbers.js";
import { override } from "./override.js";
import { askedConcepts, canAnswer, state, watch } from "./state.js";
import { amount, asSaid, change, inWords, labelName, percent, ranked, spaced, title, withNone } from "./words.js";

const SHOWN_CLASSES = 3;
const ADVICE = { ask: "Worth asking", enough: "Enough heard", refer: "This case needs your own decision" };

/** Draws a panel of the open case. `more` lists what else it depends on. */
const panel = (draw, more = () => []) =>
  watch(
    (state) => [state.review, state.model, ...more(state)],
    (review, ...rest) => review && draw(review, ...rest),
  );

panel(showPrediction);
panel(showVerdict, (state) => [canAnswer(state)]);
panel(showAnswers, (state) => [canAnswer(state)]);
panel(showConcepts, (state) => [state.picked, state.showsGuesses]);
panel(announce);

const isNone = ({ none_of_these: none }) => none >= 0.5;

function showPrediction({ prediction, before }, { target }) {
  const { label, interval } = prediction;
  const was = before && inWords(before.label) !== inWords(label) && `was ${inWords(before.label)}`;
  const isClass = prediction.probability !== null;
  const heading = h("h2.overline.clipped", {}, "Predicted ", h("span.as-written", {}, spaced(target.name)));
  fill(
    $("prediction"),
    h("div.row", {}, heading, was && h("span.chip.clipped", {}, was)),
    isNone(prediction) && h("p.headline", {}, "None of these", h("small.muted", {}, `The nearest is ${inWords(label)}`)),
    !isNone(prediction) && h("p.headline", {}, inWords(label), interval && h("small.muted", {}, `90% interval: ${interval.map(amount).join(" to ")}`)),
    isClass && label !== ranked(prediction)[0][0] && h("p.muted", {}, "Not the likeliest, but the least costly if wrong."),
    isClass ? bars(prediction, before) : ruler(prediction, before?.label, target.scale),
    interval && h("p.note.muted", {}, "In 9 of 10 cases like this one, the true value lies in that interval."),
    !isClass && !isInRange(label, target.scale) && h("p.off-scale", {}, `Off the scale of ${scaleInWords({ ...target.scale, step: null })}.`),
  );
}

function bars(prediction, before) {
  const bar = ([label, probability]) => {
    const earlier = (before && withNone(before)[label]) ?? probability;
    const level = h("i", { style: { width: `${100 * probability}%` } });
    if (!matchMedia("(prefers-reduced-motion)").matches) {
      level.animate({ width: [`${100 * earlier}%`, level.style.width] }, { duration: 350, easing: "ease-out" });
    }
    return h(
      "li",
      {},
      h("span.clipped", { title: label }, inWords(label) || "None of these"),
      h("span.track", {}, level),
      h("b", {}, percent(probability)),
      h("small.moved", { title: "Points, by the latest answer" }, change(probability - earlier, true)),
    );
  };
  return h("ol.bars", {}, ranked({ probabilities: withNone(prediction) }).slice(0, SHOWN_CLASSES).map(bar));
}

/** The number and its interval on the range of the training targets. */
function ruler({ label, interval }, earlier, { lowest, highest }) {
  const span = highest - lowest;
  const share = (value) => Math.min(Math.max((100 * (value - lowest)) / span, 0), 100);
  const at = (value) => ({ style: { left: `${share(value)}%` } });
  const step = [1, 2, 5, 10].map((size) => size * 10 ** Math.floor(Math.log10(span / 6))).find((size) => size >= span / 6);
  const round = Array.from({ length: 7 }, (_, steps) => (Math.ceil(lowest / step) + steps) * step);
  const marks = round.filter((value) => value <= highest).map((value) => h("small", at(value), amount(value)));
  const band = interval && h("span.interval", { style: { left: `${share(interval[0])}%`, right: `${100 - share(interval[1])}%` } });
  const line = h("span.track", {}, band, earlier !== undefined && h("i.earlier", at(earlier)), h("i", at(label)));
  return h("div.ruler", { "aria-hidden": "true" }, line, marks);
}

function showVerdict({ advice, prediction, proposal, decision }, { target }, isAble) {
  const isDecided = decision !== null;
  const stress = (status) => (advice.status === status ? "button.primary" : "button");
  const decisions = isDecided
    ? []
    : [
        keyButton(`${stress("enough")}.accept`, "a", `Accept ${labelName(proposal, target)}`, accept),
        isNone(prediction) && h(stress("refer"), { type: "button", onclick: decideNone }, "None of these"),
        keyButton(isNone(prediction) ? "button" : stress("refer"), "o", "Override", override),
      ].filter(Boolean);
  for (const button of decisions) button.disabled = !isAble;
  $("verdict").dataset.status = isDecided ? "decided" : advice.status;
  fill(
    $("verdict"),
    h(
      "div.advice",
      {},
      h("h2", {}, isDecided ? `You decided: ${labelName(decision, target)}` : ADVICE[advice.status]),
      h("p", {}, isDecided ? "It is saved. Undo it to change anything." : advice.text),
    ),
    h("div.row", {}, decisions, keyButton(isDecided ? "button.primary" : "button.quiet", "l", isDecided ? "Next case" : "Later", later)),
  );
}

function showAnswers({ answers, prediction, decision }, { concepts }, isAble) {
  const isClass = prediction.probability !== null;
  const conceptOf = (given) => concepts.find(({ name }) => name === given.concept);
  const isOffScale = (given) => typeof given.value === "number" && !isOnScale(given.value, conceptOf(given).scale);
  const doubt = (given) =>
    h(
      "div.doubt",
      {},
      h(
        "span",
        {},
        h("b", {}, `Please check “${title(given.concept)}: ${asSaid(given.value)}”.`),
        " The input and your other answers speak against it.",
      ),
      h("button", { onclick: () => pick(given.concept) }, "Change"),
      h("button", { onclick: () => answer(conceptOf(given), given.value, { override: true }) }, "I'm sure"),
    );
  const item = (given) => {
    const moved = change(given.moved, isClass);
    return h(
      "li",
      {},
      h("span.muted", {}, title(given.concept)),
      h("b", {}, asSaid(given.value)),
      (given.unsure || given.override) && h("span.chip", {}, given.unsure ? "unsure" : "confirmed"),
      given.doubtful && h("span.chip.doubtful", {}, isOffScale(given) ? "off the scale" : "check"),
      h("small.moved", { title: `Effect on ${inWords(prediction.label)}` }, moved ? `${moved}${isClass ? " pts" : ""}` : "no change"),
    );
  };
  // A number off the scale was confirmed when it was sent.
  const latestDoubt = decision === null && isAble && answers.findLast((given) => given.doubtful && !isOffScale(given));
  fill($("doubt"), latestDoubt && doubt(latestDoubt));
  fill($("answer-list"), answers.length ? answers.map(item).reverse() : h("li.muted", {}, "None yet."));
}

function showConcepts({ answers, prediction, decision }, { concepts }, _, showsGuesses) {
  const asked = askedConcepts(state);
  const item = (concept) => {
    const { name } = concept;
    const given = answers.find(({ concept }) => concept === name);
    const guess = !given && showsGuesses && Object.hasOwn(prediction.concepts, name) && prediction.concepts[name];
    const look = given ? (given.doubtful ? ".answered.doubtful" : ".answered") : "";
    const note = given ? (given.doubtful ? "check" : "✓") : guess && guess.probability !== null && percent(guess.probability);
    const text = given ? asSaid(given.value) : guess ? inWords(guess.value) : "–";
    const button = h(
      `button.concept${look}`,
      { "aria-current": asked.includes(concept) && "true", disabled: decision !== null, onclick: () => pick(name) },
      h("small.name.clipped", { title: name }, title(name)),
      h("span.clipped", { title: text }, text),
      h("small", {}, note),
    );
    return h("li", {}, button);
  };
  fill($("concept-list"), concepts.map(item));
}

function announce({ prediction, advice, answers }) {
  const chance = prediction.probability === null ? "" : `, ${percent(prediction.probability)}`;
  const doubt = answers.at(-1)?.doubtful ? " Please check your last answer." : "";
  $("announcer").textContent = `Prediction: ${isNone(prediction) ? "none of these" : inWords(prediction.label) + chance}. ${ADVICE[advice.status]}.${doubt}`;
}
