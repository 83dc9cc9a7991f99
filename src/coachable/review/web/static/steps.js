// One step at a time, and no key acts on what the reviewer cannot have seen yet.

import { $, fill, h } from "./dom.js";
import { set, state, watch } from "./state.js";

const SETTLING_MS = 350;
let running;
let timer;

/** Runs `work` unless another step is under way. */
export async function runStep(work, recover) {
  if (running) return ignoreInput();
  clearTimeout(timer);
  set({ phase: "working", cameTooEarly: false, alert: null });
  running = work().catch(recover);
  await running;
  running = null;
  settle();
}

export async function stepsEnded() {
  while (running) await running;
}

/** The wait starts again, so that a burst of keys is ignored whole, and its tail is not taken for an answer. */
export function ignoreInput() {
  set({ cameTooEarly: true });
  if (state.phase === "settling") settle();
}

function settle() {
  clearTimeout(timer);
  set({ phase: "settling" });
  timer = setTimeout(() => set({ phase: "ready" }), SETTLING_MS);
}

watch(
  ({ phase }) => [phase],
  (phase) => {
    $("main").dataset.phase = phase;
    $("main").setAttribute("aria-busy", phase !== "ready");
  },
);

watch(
  ({ phase, cameTooEarly }) => [phase === "working", cameTooEarly],
  (isWorking, cameTooEarly) => {
    const ignored = cameTooEarly && h("span.ignored", {}, "That came too early, and was not used.");
    fill($("waiting"), isWorking && h("span.slow", { "aria-hidden": "true" }, "Waiting for the server…"), ignored);
  },
);
