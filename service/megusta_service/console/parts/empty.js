// Explains an empty list. It finds the filter at fault by asking again without each in turn.

import { change, withoutEmpty } from "../address.js";
import { html } from "../html.js";
import { activeFilters, askList } from "../lists.js";
import { Loaded, useReply } from "./loading.js";

const quoted = ({ name }) => `“${name}”`;

/** Returns a sentence on why the list is empty, and the changes to the address that would fill it. */
async function diagnose(params, photo, signal) {
  const helps = async ({ cleared }) =>
    (await askList(withoutEmpty({ ...params, ...cleared }), { photo, limit: 1, signal })).items.length > 0;
  const filters = activeFilters(params);
  const all = { cleared: Object.assign({ position: "" }, ...filters.map(({ cleared }) => cleared)) };
  const [together, ...alone] = await Promise.all([all, ...filters].map(helps));
  const atFault = filters.filter((_, index) => alone[index]);
  if (atFault.length) {
    return {
      cause: `There would be some without ${atFault.map(quoted).join(", or without ")}.`,
      cures: atFault.map((filter) => ({ ...filter, text: `Clear ${quoted(filter)}` })),
    };
  }
  if (together) {
    return {
      cause: `Together these filters leave nothing: ${filters.map(quoted).join(", ")}.`,
      cures: [{ ...all, text: "Clear all filters" }],
    };
  }
  return {
    cause: "No filter is at fault. Their visits, their needs and the rules leave no restaurant.",
    cures: [],
  };
}

export function EmptyList({ params, photo }) {
  const diagnosis = useReply(["empty", params], (signal) => diagnose(params, photo, signal));
  return html`<div class="panel empty">
    <h3>No restaurant matches</h3>
    <${Loaded} reply=${diagnosis} what="the reason">
      ${({ cause, cures }) =>
        html`<p>${cause}</p>
          <p class="actions">
            ${cures.map(
              ({ text, cleared }) =>
                html`<button class="primary" onClick=${() => change(cleared)}>${text}</button>`,
            )}
          </p>`}
    <//>
  </div>`;
}
