// Several concepts at once: a case on the rating page, or a panel's question. It is a control, as in controls.js.
//
// Keys go to the row that has the focus, and a value moves on to the next row. What is typed or ticked counts as it stands.

import { controlFor, entered } from "./controls.js";
import { confirmNumber } from "./dialogs.js";
import { h, keyHint } from "./dom.js";
import { canAnswer, draft, state } from "./state.js";
import { title } from "./words.js";

const own = (values, name) => (Object.hasOwn(values, name) ? values[name] : undefined);

/** `saved` and `guesses` are by concept. The focus goes to the button `submit` once every row has a value. */
export function formFor(concepts, { saved, guesses, submit }) {
  const rows = concepts.map(rowOf);
  let current = null;

  function rowOf(concept) {
    const [earlier, onDraft] = [own(saved, concept.name), (changes) => draft(concept.name, changes)];
    const control = controlFor(concept, { guess: own(guesses, concept.name), earlier, onDraft, onSend: (value) => choose(row, value) });
    const cantTell = h("button.quiet.cant-tell", { type: "button", onclick: () => choose(row, null) }, "Can't tell", keyHint("c"));
    const isOwnWording = !concept.question.startsWith(`${title(concept.name)}: `);
    const heading = h("h3", {}, isOwnWording ? concept.question : title(concept.name));
    const problem = h("p.row-problem", { role: "alert" });
    const element = h("li", { onfocusin: () => pick(row) }, heading, h("div.entry", {}, control.element, control.footer, problem), cantTell);
    const row = { concept, earlier, control, cantTell, problem, element };
    return row;
  }

  /** Undefined where there is none yet, and the error where it cannot be read. */
  function valueOf({ concept, earlier }) {
    try {
      return entered(concept, state.drafts.get(concept.name), earlier);
    } catch (error) {
      return error;
    }
  }

  const isOpen = (row) => valueOf(row) === undefined || valueOf(row) instanceof Error;

  function pick(row) {
    current = row;
    for (const { element, cantTell } of rows) {
      element.classList.toggle("picked", element === row?.element);
      cantTell.dataset.key = element === row?.element ? "c" : "";
    }
  }

  function goTo(row) {
    pick(row);
    if (row) row.control.focus();
    else submit.focus({ preventScroll: true });
    (row?.element ?? submit).scrollIntoView({ block: "nearest" });
  }

  async function take({ concept }, value) {
    if (typeof value === "number" && !(await confirmNumber(concept, value))) return false;
    draft(concept.name, { value, typed: undefined, ticks: undefined });
    return true;
  }

  async function choose(row, value) {
    if (!canAnswer(state) || state.phase !== "ready" || !(await take(row, value))) return;
    goTo(rows.slice(rows.indexOf(row)).find(isOpen) ?? rows.find(isOpen));
  }

  function onkeydown(event) {
    const move = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (event.key === "Escape" && current) draft(current.concept.name, null);
    if (!move) return;
    event.preventDefault();
    goTo(rows[Math.max((current ? rows.indexOf(current) : rows.length) + move, 0)]);
  }

  const element = h("ol.rows", { onkeydown }, rows.map((row) => row.element));
  Object.assign(submit, { onkeydown, onfocus: () => pick(null) });
  return {
    element,
    focus: () => goTo(rows.find(isOpen)),
    takes: (key, target) => Boolean(current?.control.takes(key, target)),
    press: (key, event) => current.control.press(key, event),
    show(drafts) {
      for (const row of rows) {
        const entry = drafts.get(row.concept.name) ?? {};
        row.control.show(entry);
        row.problem.textContent = entry.problem ?? "";
        row.element.classList.toggle("rated", !isOpen(row));
        row.cantTell.setAttribute("aria-pressed", valueOf(row) === null);
      }
    },

    /** Whether a saved value was changed. If so, its row is brought up with this problem. */
    objects(problem) {
      const row = rows.find((one) => one.earlier !== undefined && JSON.stringify(valueOf(one)) !== JSON.stringify(one.earlier));
      if (!row) return false;
      draft(row.concept.name, { problem });
      goTo(row);
      return true;
    },

    /** Resolves to the values by concept, or to null after bringing up the first row that is not ready. */
    async read() {
      for (const row of rows) {
        const [value, { name }] = [valueOf(row), row.concept];
        if (isOpen(row)) draft(name, { problem: value?.message ?? "Answer this first, or choose “Can't tell”." });
        if (isOpen(row) || (state.drafts.get(name)?.typed !== undefined && !(await take(row, value)))) {
          goTo(row);
          return null;
        }
      }
      return Object.fromEntries(rows.map((row) => [row.concept.name, valueOf(row)]));
    },
  };
}
