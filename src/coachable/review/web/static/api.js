// The JSON interface. A request counts once however often it arrives, so one that gets no reply is sent again.

import { state } from "./state.js";

const PAUSES = [300, 1000, 2000];

export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export async function request(path, options = {}, pauses = PAUSES) {
  if (options.method && state.onlyLooks) throw new Refusal(403, "You are only looking. To take part, click your name.");
  const token = sessionStorage.getItem("token");
  const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${encodeURI(token)}` }) };
  let response;
  try {
    response = await fetch(`api/v1/${path}`, { ...options, headers });
  } catch {
    const risk = /\/(answers|panel|decision|undo|rating)$/.test(path) ? ", so your last step may not be saved" : "";
    if (!pauses.length) throw new Refusal(0, `The server does not answer${risk}. Try again.`);
    await new Promise((resume) => setTimeout(resume, pauses[0]));
    return request(path, options, pauses.slice(1));
  }
  if (response.ok) return response;
  const body = await response.json().catch(() => ({ detail: `The server failed (${response.status}).` }));
  throw new Refusal(response.status, body.detail);
}

export const get = async (path, query = {}) => (await request(`${path}?${new URLSearchParams(query)}`)).json();

export async function post(path, body, more = {}) {
  const options = { ...more, method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  return (await request(path, options)).json();
}

/** An <img> cannot send the token, so the picture is fetched and handed to it. */
export async function loadPicture(image, number, size, route = "cases") {
  const url = URL.createObjectURL(await (await request(`${route}/${number}/image?size=${size}`)).blob());
  image.src = url;
  await image.decode().finally(() => URL.revokeObjectURL(url));
  return image;
}
