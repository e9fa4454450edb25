// The console changes nothing but through this dialog, which says what will happen and waits for a yes.

import { reload } from "../api.js";
import { html, useState } from "../html.js";

const showModal = (dialog) => dialog && queueMicrotask(() => dialog.showModal());

/**
 * A button that opens a dialog of `children`. Confirming calls `write(fields, token)` with its form's fields.
 * `token` is random, and the same for each attempt in one dialog, so a write that is tried again counts once.
 */
export function Write({ opener, primary, name, ...dialog }) {
  const [token, setToken] = useState(null);
  const open = () => setToken(crypto.getRandomValues(new BigUint64Array(1))[0].toString(36));
  return html`
    <button class=${primary ? "primary" : ""} aria-label=${name} onClick=${open}>${opener}…</button>
    ${token && html`<${Dialog} ...${dialog} token=${token} onClose=${() => setToken(null)} />`}
  `;
}

function Dialog({ title, confirm, write, token, onClose, children }) {
  const [{ busy, error }, setState] = useState({});
  const submit = async (event) => {
    event.preventDefault();
    setState({ busy: true });
    try {
      await write(Object.fromEntries(new FormData(event.target)), token);
      event.target.closest("dialog")?.close();
      reload();
    } catch (error) {
      setState({ error });
    }
  };
  return html`<dialog ref=${showModal} aria-label=${title} onclose=${onClose}>
    <form onSubmit=${submit}>
      <h2>${title}</h2>
      ${children}
      ${
        error &&
        html`<p class="error" role="alert">
          ${error.status === 0 ? "It may not have been saved." : "It was not saved."} ${error.message}
        </p>`
      }
      <div class="actions">
        <button type="button" onClick=${(event) => event.target.closest("dialog").close()}>Cancel</button>
        <button class="primary" disabled=${busy}>${busy ? "Saving…" : error ? "Try again" : confirm}</button>
      </div>
    </form>
  </dialog>`;
}
