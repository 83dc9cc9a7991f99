// Showing a case and sending what is said of it, on the review page and the rating page alike.

import { get, loadPicture, post } from "./api.js";
import { closeCaseDialogs } from "./dialogs.js";
import { imageColumns, set, state, watch } from "./state.js";

const keyOf = ({ number, digest }) => `entries ${JSON.stringify([state.reviewer, number, digest])}`;
let shownKey = null;

export const numberInAddress = () => Number(location.hash.match(/^#case=(\d+)$/)?.[1]) || null;

/** The server may have restarted with another model, or have got a new class or concept. */
export async function modelOf({ model_version: version }) {
  return version === state.model.version ? state.model : get("model");
}

/** What was entered and not sent comes back with the case, also after a reload. */
export async function showCase(review, changes = {}) {
  const model = await modelOf(review);
  closeCaseDialogs();
  shownKey = keyOf(review);
  const { drafts = [], sawGuesses = false } = JSON.parse(sessionStorage.getItem(shownKey)) ?? {};
  const known = new Map(drafts.filter(([name]) => model.concepts.some((concept) => concept.name === name)));
  const examples = model.fingerprint === state.model.fingerprint ? state.examples : {};
  set({ model, examples, review, drafts: known, sawGuesses: sawGuesses || state.showsGuesses, holders: review.holders ?? [], picture: null, picked: null, isIdle: false, ...changes });
  scrollTo(0, 0);
  await showPicture();
}

export function showNoCase(changes = {}) {
  shownKey = null;
  set({ review: null, picture: null, drafts: new Map(), isIdle: true, ...changes });
}

export async function showPicture() {
  if (!imageColumns(state.model).length) return;
  set({ picture: null });
  set({ picture: await loadPicture(new Image(), state.review.number, 4096).catch((error) => error) });
}

/** The digest keeps the server from taking it for another case with that number. */
export const send = (action, { number, revision, digest }, body) =>
  post(`cases/${number}/${action}`, { reviewer: state.reviewer, revision, digest, ...body });

watch(
  ({ showsGuesses }) => [showsGuesses],
  (showsGuesses) => showsGuesses && set({ sawGuesses: true }),
);

watch(
  ({ drafts, sawGuesses }) => [shownKey, drafts, sawGuesses],
  (key, drafts, sawGuesses) => {
    if (!key) return;
    if (drafts.size || sawGuesses) sessionStorage.setItem(key, JSON.stringify({ drafts: [...drafts], sawGuesses }));
    else sessionStorage.removeItem(key);
  },
);
