// A row of buttons, of which one is chosen.

import { change } from "../address.js";
import { html } from "../html.js";

/** Sets one parameter of the address. `options` are pairs of a value and its text. */
export const Segments = ({ title, name, value = "", options }) =>
  html`<div class="segments" role="group" aria-label=${title}>
    ${options.map(
      ([option, text]) =>
        html`<button aria-pressed=${option === value} onClick=${() => change({ [name]: option })}>
          ${text}
        </button>`,
    )}
  </div>`;
