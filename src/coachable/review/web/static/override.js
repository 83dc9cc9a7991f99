// The dialog for the reviewer's own label.

import { decide, remindOfUnsent } from "./actions.js";
import { onSubmit } from "./dialogs.js";
import { $, fill } from "./dom.js";
import { labelField } from "./label.js";
import { state } from "./state.js";
import { title, withNone } from "./words.js";

export function override() {
  const { review, model } = state;
  if (state.phase === "working" || remindOfUnsent()) return;
  const { element, field, read } = labelField({ probabilities: withNone(review.prediction), mayName: true });
  $("relabel-title").textContent = `${title(model.target.name)}: your own decision`;
  fill($("relabel-field"), element);
  onSubmit("relabel", async () => {
    const chosen = await read();
    if (!chosen) return;
    $("relabel").close();
    decide(review, chosen);
  });
  $("relabel").showModal();
  field.focus();
}
