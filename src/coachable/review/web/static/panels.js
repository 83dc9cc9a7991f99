// What the model holds, what it has been told, and what it advises.

import { $, fill, h, keyButton } from "./dom.js";
import { amount, change, inWords, labelName, percent, title } from "./words.js";

const SHOWN_CLASSES = 3;
const ADVICE = { ask: "Worth asking", enough: "Enough heard", refer: "This case needs your own decision" };

/** The likeliest first. An object's own order will not do, since it puts keys that are numbers first. */
export const ranked = ({ probabilities }) => Object.entries(probabilities).sort((a, b) => b[1] - a[1]);

export function showPrediction({ prediction, before }, target) {
  const was = before && inWords(before.label) !== inWords(prediction.label) && `was ${inWords(before.label)}`;
  const isClass = prediction.probability !== null;
  const heading = h("h2.overline.clipped", {}, `Predicted ${title(target.name).toLowerCase()}`);
  fill(
    $("prediction"),
    h("div.row.spread", {}, heading, prediction.unfamiliar && h("span.chip.unfamiliar", {}, "unfamiliar"), was && h("span.chip.clipped", {}, was)),
    h("p.headline", {}, inWords(prediction.label)),
    prediction.interval && h("p.muted", {}, `90% from ${prediction.interval.map(amount).join(" to ")}`),
    isClass && prediction.label !== ranked(prediction)[0][0] && h("p.muted", {}, "Not the likeliest, but the least costly if wrong."),
    isClass ? bars(prediction, before) : scale(prediction.label, before?.label, target),
  );
}

function bars(prediction, before) {
  const bar = ([label, probability]) => {
    const earlier = before ? before.probabilities[label] : probability;
    const level = h("i", { style: { width: `${100 * probability}%` } });
    if (!matchMedia("(prefers-reduced-motion)").matches) {
      level.animate({ width: [`${100 * earlier}%`, level.style.width] }, { duration: 350, easing: "ease-out" });
    }
    return h(
      "li",
      {},
      h("span.clipped", { title: label }, inWords(label)),
      h("span.track", {}, level),
      h("b", {}, percent(probability)),
      h("small.moved", { title: "Points, by the latest answer" }, change(probability - earlier, true)),
    );
  };
  return h("ol.bars", {}, ranked(prediction).slice(0, SHOWN_CLASSES).map(bar));
}

/** The number among the training targets: the ruler spans their mean ± 2.5 deviations. */
function scale(number, earlier, { mean, std }) {
  const at = (value) => ({ style: { left: `${Math.min(Math.max(50 + (20 * (value - mean)) / std, 0), 100)}%` } });
  const step = [1, 2, 5, 10].map((size) => size * 10 ** Math.floor(Math.log10(std))).find((size) => size > 0.7 * std);
  const round = [-3, -2, -1, 0, 1, 2, 3].map((steps) => (Math.round(mean / step) + steps) * step);
  const marks = round.filter((value) => Math.abs(value - mean) < 2.3 * std).map((value) => h("small", at(value), amount(value)));
  const line = h("span.track", {}, earlier !== undefined && h("i.earlier", at(earlier)), h("i", at(number)));
  return h("div.ruler", { "aria-hidden": "true" }, line, marks);
}

export function showVerdict({ advice, prediction, decision }, target, { onAccept, onOverride, onLater }) {
  const isDecided = decision !== null;
  const stress = (status) => (advice.status === status ? "button.primary" : "button");
  $("verdict").dataset.status = isDecided ? "decided" : advice.status;
  $("verdict").classList.toggle("unfamiliar", prediction.unfamiliar);
  fill(
    $("verdict"),
    h(
      "div.advice",
      {},
      h("h2", {}, isDecided ? `You decided: ${labelName(decision, target)}` : ADVICE[advice.status]),
      h("p", {}, isDecided ? "It is saved. Undo it to change anything." : advice.text),
    ),
    h(
      "div.row",
      {},
      !isDecided && keyButton(`${stress("enough")}.accept`, "a", `Accept ${labelName(prediction.label, target)}`, onAccept),
      !isDecided && keyButton(stress("refer"), "o", "Override", onOverride),
      keyButton(isDecided ? "button.primary" : "button.quiet", "l", isDecided ? "Next case" : "Later", onLater),
    ),
  );
}

export function showAnswers({ answers, prediction, decision }, { onChange, onInsist }) {
  const isClass = prediction.probability !== null;
  const doubt = (answer) =>
    h(
      "div.doubt",
      {},
      h(
        "span",
        {},
        h("b", {}, `Please check: ${title(answer.concept)} – ${inWords(answer.value)}.`),
        " The input and your other answers speak against it.",
      ),
      h("button", { onclick: () => onChange(answer.concept) }, "Change"),
      h("button", { onclick: () => onInsist(answer) }, "I'm sure"),
    );
  const item = (answer) => {
    const moved = change(answer.moved, isClass);
    return h(
      "li",
      {},
      h("span.muted", {}, title(answer.concept)),
      h("b", {}, inWords(answer.value)),
      (answer.unsure || answer.override) && h("span.chip", {}, answer.unsure ? "unsure" : "confirmed"),
      answer.doubtful && h("span.chip.doubtful", {}, "check"),
      h("small.moved", { title: `Effect on ${inWords(prediction.label)}` }, moved ? `${moved}${isClass ? " pts" : ""}` : "no change"),
    );
  };
  const latestDoubt = decision === null && answers.findLast((answer) => answer.doubtful);
  fill($("doubt"), latestDoubt && doubt(latestDoubt));
  fill($("answer-list"), answers.length ? answers.map(item).reverse() : h("li.muted", {}, "None yet."));
}

export function showConcepts({ answers, prediction, decision }, concepts, { current, guesses, onPick }) {
  const item = ({ name }) => {
    const answer = answers.find(({ concept }) => concept === name);
    const guess = !answer && guesses && Object.hasOwn(prediction.concepts, name) && prediction.concepts[name];
    const state = answer ? (answer.doubtful ? ".answered.doubtful" : ".answered") : "";
    const note = answer ? (answer.doubtful ? "check" : "✓") : guess && guess.probability !== null && percent(guess.probability);
    const text = answer || guess ? inWords((answer || guess).value) : "–";
    const button = h(
      `button.concept${state}`,
      { "aria-current": name === current && "true", disabled: decision !== null, onclick: () => onPick(name) },
      h("small.name.clipped", { title: name }, title(name)),
      h("span.clipped", { title: text }, text),
      h("small", {}, note),
    );
    return h("li", {}, button);
  };
  fill($("concept-list"), concepts.map(item));
}

export function announce({ prediction, advice, answers }) {
  const chance = prediction.probability === null ? "" : `, ${percent(prediction.probability)}`;
  const doubt = answers.at(-1)?.doubtful ? " Please check your last answer." : "";
  $("announcer").textContent = `Prediction: ${inWords(prediction.label)}${chance}. ${ADVICE[advice.status]}.${doubt}`;
}
