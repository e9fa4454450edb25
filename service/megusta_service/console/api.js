// Calls to the service. Addresses are relative to this file, so a proxy may put it under any path.

export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const key = {
  get: () => sessionStorage.getItem("megusta-key"),
  set: (text) => sessionStorage.setItem("megusta-key", text),
};

/** GETs `path`, or POSTs `json` or `photo` to it. */
export async function send(path, { query = {}, json, photo, signal } = {}) {
  const url = new URL(`../v1/${path}?${new URLSearchParams(query)}`, import.meta.url);
  const body = photo ?? JSON.stringify(json);
  const headers = new Headers();
  if (body) headers.set("Content-Type", photo ? "application/octet-stream" : "application/json");
  if (key.get()) headers.set("Authorization", `Bearer ${key.get()}`);
  const reply = await fetch(url, { method: body ? "POST" : "GET", headers, body, signal });
  if (reply.ok) return reply;
  const problem = await reply.json().catch(() => ({ detail: `The server answered ${reply.status}.` }));
  throw new Refusal(reply.status, problem.detail);
}

export const ask = async (path, options) => (await send(path, options)).json();

/** Returns a function that gives a fresh signal and aborts the one before, so no stale reply is shown. */
export function latestOnly() {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return controller.signal;
  };
}
