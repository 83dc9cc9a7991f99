// Telling the server which case the reviewer has, so that it hands that case to nobody else.

import { get, post } from "./api.js";
import { set, state } from "./state.js";

const RENEWAL_MS = 30_000;
let wasActive = false;

const isUndecided = () => state.review?.decision === null;

/** The number of the case to open, or null. Someone who only looks goes down the head of the queue. */
export async function nextCase(passing) {
  const { reviewer } = state;
  if (!state.onlyLooks) return (await post("next", { reviewer, passing })).number;
  const { cases, progress } = await get("cases", { reviewer, limit: 100 });
  if (!cases.length && progress.unranked) cases.push(...(await get("cases", { reviewer, state: "unranked" })).cases);
  const numbers = cases.map(({ number }) => number);
  return numbers[numbers.indexOf(passing) + 1] ?? numbers[0] ?? null;
}

export async function claim() {
  if (state.onlyLooks || !isUndecided()) return;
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
