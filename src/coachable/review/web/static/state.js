// All that the page knows, in one object. Actions change it with `set`, and each part of the page draws it in `watch`.

/** A tab keeps the person who signed in there, also when another tab changes the name. */
function remembered(field) {
  const value = sessionStorage.getItem(field) ?? localStorage.getItem(field);
  if (value !== null) sessionStorage.setItem(field, value);
  return value;
}

export const state = {
  model: null,
  reviewer: remembered("reviewer"),
  /** Whether this person only looks, and so can claim and store nothing. */
  onlyLooks: remembered("onlyLooks") === "true",
  /** "working" while a step is under way, "settling" while its result is too new to have been read, then "ready". */
  phase: "working",
  /** Whether a key or click was ignored because it came before "ready". */
  cameTooEarly: false,
  /** The open case, as the server last sent it. */
  review: null,
  /** Its decoded image, or the error that kept it from loading. Null while it loads, and for other inputs. */
  picture: null,
  /** The other reviewers who have this case now. */
  holders: [],
  /** A concept that the reviewer chose in place of the model's question. */
  picked: null,
  /** By concept, what is entered and not yet sent: `typed`, `ticks`, a chosen `value`, `unsure`, and a `problem`. */
  drafts: new Map(),
  /** Whether the model's guesses at the open case's concepts have been on the screen. */
  sawGuesses: false,
  /** On the rating page: how many cases are rated, and the number of the case to go back to. */
  progress: null,
  previous: null,
  /** The review decided just before this one, for as long as Undo would withdraw that decision. */
  lastDecision: null,
  /** Whether the server had no case to hand out. */
  isIdle: false,
  /** Which part of the queue is listed, and the server's latest page of it. */
  listing: { tab: "open", offset: 0 },
  queue: null,
  isQueueOpen: false,
  /** Guesses sway the answers, so each tab starts without them. */
  showsGuesses: sessionStorage.getItem("showsGuesses") === "true",
  /** By concept and value, typical training cases. */
  examples: {},
  showsExamples: localStorage.getItem("showsExamples") !== "false",
  usesKeys: localStorage.getItem("usesKeys") !== "false",
  /** The text of an error, and `{text, undoes}` for a passing note. */
  alert: null,
  toast: null,
};

const watchers = [];

export function set(changes) {
  Object.assign(state, changes);
  for (const watcher of watchers) watcher();
}

/** Calls `draw` with the values that `select` lists, whenever one of them has changed. */
export function watch(select, draw) {
  let drawn;
  watchers.push(() => {
    const values = select(state);
    if (drawn?.every((value, index) => value === values[index])) return;
    drawn = values;
    draw(...values);
  });
}

/** The concepts that are being asked about: none, one, or those of a panel. */
export function askedConcepts({ model, review, picked }) {
  if (review?.decision !== null) return [];
  const names = picked === null ? (review.question?.together ?? []) : [picked];
  return model.concepts.filter(({ name }) => names.includes(name));
}

/** The model's columns of images. The server sends a case's images as one, side by side. */
export const imageColumns = (model) => model?.parts.filter(({ kind }) => kind === "image").map(({ columns }) => columns[0]) ?? [];

/** Nothing can be said of a case whose image is not on the screen, or by someone who only looks. */
export const canAnswer = ({ model, picture, onlyLooks }) => !onlyLooks && (!imageColumns(model).length || picture instanceof Image);

export const isUnsent = (draft) => Boolean(draft?.typed?.trim()) || draft?.ticks !== undefined || draft?.value !== undefined;

/** Changes a concept's draft, or with null discards it. */
export function draft(name, changes) {
  const drafts = new Map(state.drafts);
  if (changes) drafts.set(name, { ...drafts.get(name), problem: undefined, ...changes });
  else drafts.delete(name);
  set({ drafts, cameTooEarly: false });
}
