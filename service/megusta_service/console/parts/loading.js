// Loads what a view shows, and says so while it waits or when it fails.

import { reload, useConnection } from "../api.js";
import { html, useLayoutEffect, useState } from "../html.js";

const MOST_REMEMBERED = 200;
const remembered = new Map(); // so that Back shows its page at once, and can scroll to where it was

function remember(key, data) {
  remembered.delete(key);
  remembered.set(key, data);
  if (remembered.size > MOST_REMEMBERED) remembered.delete(remembered.keys().next().value);
}

/**
 * Calls `load(signal, dataBefore)` whenever `request`, which names all that it depends on, has changed.
 * Returns {data, error, loading}. Earlier data stays while it loads, but not once it has failed.
 */
export function useReply(request, load) {
  const key = JSON.stringify(request);
  const { revision } = useConnection();
  const [last, setLast] = useState({});
  useLayoutEffect(() => {
    const controller = new AbortController();
    const settle = (outcome) => {
      if (controller.signal.aborted) return;
      remember(key, outcome.data);
      setLast({ key, revision, ...outcome });
    };
    load(controller.signal, last.data).then(
      (data) => settle({ data }),
      (error) => settle({ error }),
    );
    return () => controller.abort();
  }, [key, revision]);
  if (last.key === key && last.revision === revision) return { ...last, loading: false };
  return { data: remembered.get(key) ?? last.data, loading: true };
}

export const Failed = ({ what, error }) =>
  html`<div class="notice failure" role="alert">
    <p><b>Could not load ${what}.</b> ${error.message}</p>
    <button onClick=${reload}>Try again</button>
  </div>`;

/** Shows a reply through `children`, a function of its data. Unless it is `steady`, old data is dimmed. */
export function Loaded({ reply: { data, error, loading }, what, steady, children }) {
  if (error) return html`<${Failed} what=${what} error=${error} />`;
  const waiting = loading && !(steady && data !== undefined);
  return html`<div class="loaded" aria-busy=${waiting}>
    ${waiting && html`<p class="loading" role="status">Loading ${what}…</p>`}
    ${data !== undefined && html`<div class="content">${children(data)}</div>`}
  </div>`;
}
