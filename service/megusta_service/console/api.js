// Calls the service, and keeps what every view must know of it: whether it wants a key, or is stale.

import { useLayoutEffect, useState } from "./html.js";

const PATIENCE = 30_000; // milliseconds
const KEY = "megusta-key";

/** A request that did not succeed, in plain words. `status` is 0 if no answer came. */
export class Failure extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

let connection = { refused: null, stale: false, revision: 0 };
const listeners = new Set();

function update(changes) {
  if (Object.entries(changes).every(([name, value]) => connection[name] === value)) return;
  connection = { ...connection, ...changes };
  for (const listener of listeners) listener(connection);
}

export function useConnection() {
  const [, listener] = useState(connection);
  useLayoutEffect(() => {
    listeners.add(listener);
    return () => listeners.delete(listener);
  }, []);
  return connection;
}

/** Has everything on the page ask the server again. */
export const reload = () => update({ revision: connection.revision + 1 });

export const storedKey = () => sessionStorage.getItem(KEY);

export function storeKey(key) {
  sessionStorage.setItem(KEY, key);
  update({ refused: null, revision: connection.revision + 1 });
}

export function forgetKey() {
  sessionStorage.removeItem(KEY);
  location.reload();
}

/** Sends `json` or `photo`, or else GETs. The address is relative, so a proxy may serve it under any path. */
export async function send(path, { method, query = {}, json, photo, signal } = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  const url = new URL(`../v1/${path}?${new URLSearchParams(given)}`, import.meta.url);
  const [body, key, headers] = [photo ?? JSON.stringify(json), storedKey(), {}];
  if (body) headers["Content-Type"] = photo ? "application/octet-stream" : "application/json";
  if (key) headers.Authorization = `Bearer ${key}`;
  const reply = await fetch(url, {
    method: method ?? (body ? "POST" : "GET"),
    headers,
    body,
    signal: AbortSignal.any([AbortSignal.timeout(PATIENCE), ...(signal ? [signal] : [])]),
  }).catch(({ name }) => {
    throw new Failure(
      0,
      name === "TimeoutError" ? "The server took too long." : "The server cannot be reached.",
    );
  });
  if (reply.ok) return reply;
  const { detail = `The server answered ${reply.status}.` } = await reply.json().catch(() => ({}));
  // A server without keys refuses strangers with 403, which no key would mend.
  const wantsKey = reply.status === 401 || (reply.status === 403 && key);
  if (wantsKey && key === storedKey()) update({ refused: reply.status });
  throw new Failure(reply.status, detail);
}

/** Like `send`, and returns the JSON. */
export async function ask(path, options) {
  const reply = await (await send(path, options)).json();
  update({ stale: Boolean(reply.stale) });
  return reply;
}

/** Asks about one restaurant. Its id goes in the query, which can carry any id. */
export const askRestaurant = (restaurant_id, path = "", { query, ...options } = {}) =>
  ask(`restaurants/-${path}`, { query: { restaurant_id, ...query }, ...options });

/** Returns all that is held on a user, or null if nothing is. */
export const askUser = (user_id, signal) =>
  ask("users/-", { query: { user_id }, signal }).catch((error) => {
    if (error.status === 404) return null;
    throw error;
  });
