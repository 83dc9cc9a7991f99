// Telling the server which case the reviewer has, so that it hands that case to nobody else.

import { post } from "./api.js";
import { $ } from "./dom.js";
import { set, state, watch } from "./state.js";

const RENEWAL_MS = 30_000;
let wasActive = false;

const isUndecided = () => state.review?.decision === null;

export async function claim() {
  if (!isUndecided()) return;
  const { number } = state.review;
  const { holders } = await post(`cases/${number}/claim`, { reviewer: state.reviewer });
  if (state.review?.number === number) set({ holders });
}

export async function release() {
  if (!isUndecided()) return;
  const { number, reviewer } = state.review;
  await post(`cases/${number}/release`, { reviewer }, { keepalive: true }).catch(() => {});
}

// A page that nobody touches lets its claim lapse.
for (const name of ["keydown", "pointerdown", "pointermove", "wheel"]) addEventListener(name, () => (wasActive = true), true);
setInterval(() => {
  if (wasActive && state.phase !== "working") claim().catch(() => {});
  wasActive = false;
}, RENEWAL_MS);
addEventListener("pagehide", release);

watch(
  ({ holders }) => [new Intl.ListFormat("en").format(holders), holders.length],
  (names, count) => ($("holders").textContent = count ? `${names} ${count > 1 ? "are" : "is"} working on this case too.` : ""),
);
