// Asks for the API key whenever the server wants one, and then goes on with the view that was asked for.

import { storedKey, storeKey, useConnection } from "../api.js";
import { html } from "../html.js";

const REFUSALS = {
  401: "That is not the key, or the server's key has changed.",
  403: "That is the read key. The console needs the full one, MEGUSTA_API_KEY.",
};
const focus = (input) => input?.focus();

export function KeyGate({ children }) {
  const { refused } = useConnection();
  if (!refused) return children;
  const submit = (event) => {
    event.preventDefault();
    storeKey(event.target.elements.secret.value.trim());
  };
  return html`<form class="panel key" onSubmit=${submit}>
    <h1>megusta</h1>
    <p class="note">This server has a key. The console keeps it until this tab closes.</p>
    <label>
      API key
      <input
        name="secret"
        type="password"
        required
        pattern="[ -~]+"
        title="A key is plain ASCII."
        ref=${focus}
      />
    </label>
    <button class="primary">Open</button>
    ${storedKey() !== null && html`<p class="error" role="alert">${REFUSALS[refused]}</p>`}
  </form>`;
}
