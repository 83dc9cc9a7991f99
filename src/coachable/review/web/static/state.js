// All that the page knows, in one object. Actions change it with `set`, and each part of the page draws it in `watch`.

export const state = {
  model: null,
  reviewer: localStorage.getItem("reviewer"),
  /** Whether this person only looks, so that opening a case claims nothing. */
  onlyLooks: localStorage.getItem("onlyLooks") === "true",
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
  /** By concept, what is entered and not yet sent: `typed`, `ticks`, `unsure`, and a `problem` with it. */
  drafts: new Map(),
  /** On the rating page: the values chosen for the open case, by concept; and how many cases are rated. */
  values: new Map(),
  progress: null,
  /** The review decided just before this one, for as long as Undo would withdraw that decision. */
  lastDecision: null,
  /** Whether the server had no case to hand out. */
  isIdle: false,
  /** Which part of the queue is listed, and the server's latest page of it. */
  listing: { tab: "open", offset: 0 },
  queue: null,
  isQueueOpen: false,
  showsGuesses: localStorage.getItem("guesses") !== "false",
  /** By concept and value, typical training cases. */
  examples: {},
  showsExamples: localStorage.getItem("examples") !== "false",
  usesKeys: localStorage.getItem("shortcuts") !== "false",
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

/** The concept that is being asked about, if any. */
export function askedConcept({ model, review, picked }) {
  if (review?.decision !== null) return undefined;
  return model.concepts.find(({ name }) => name === (picked ?? review.question?.concept));
}

/** The model's columns of images. The server sends a case's images as one, side by side. */
export const imageColumns = (model) => model?.parts.filter(({ kind }) => kind === "image").map(({ columns }) => columns[0]) ?? [];

/** Nothing can be said of a case whose image is not on the screen. */
export const isInputShown = ({ model, picture }) => !imageColumns(model).length || picture instanceof Image;

export const isUnsent = (draft) => Boolean(draft?.typed?.trim()) || draft?.ticks !== undefined;
