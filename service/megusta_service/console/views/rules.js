// Lists, adds and deletes the rules that pin, boost and block restaurants.

import { withoutEmpty } from "../address.js";
import { ask, Failure } from "../api.js";
import { html, useState } from "../html.js";
import { LinkById } from "../parts/cards.js";
import { Loaded, useReply } from "../parts/loading.js";
import { Write } from "../parts/write.js";
import { joined, nameOf, number } from "../words.js";

const MOST_NAMED = 5;
const ACTIONS = {
  boost: "Boost: list it higher",
  pin: "Pin: give it a fixed place",
  block: "Block: keep it out of lists",
};

function describe({ action, position, factor, city, from, until }) {
  const effect = { pin: `Pins at no. ${position}`, boost: `Boosts ×${factor}`, block: "Blocks" }[action];
  return joined([effect, city && `in lists for ${city}`, from && `from ${from}`, until && `until ${until}`]);
}

export const Rules = ({ service }) =>
  html`<section class="stack narrow">
    <div>
      <h1>Rules</h1>
      <p class="note">
        A rule pins, boosts or blocks restaurants in everyone's lists. Add one on a restaurant's page.
      </p>
    </div>
    <div class="panel"><${RuleList} service=${service} /></div>
  </section>`;

/** Lists every rule, or else those of one `restaurant`, with a way to add another. */
export function RuleList({ service, restaurant }) {
  const rules = useReply(["rules"], (signal) => ask("rules", { signal }));
  return html`<${Loaded} reply=${rules} what="the rules">
    ${({ items }) => {
      const shown = items.filter(
        ({ restaurant_ids }) => !restaurant || restaurant_ids.includes(restaurant.restaurant_id),
      );
      return html`<div class="fields">
        ${
          !shown.length &&
          html`<p>${restaurant ? "No rule pins, boosts or blocks it." : "There are no rules."}</p>`
        }
        <ul class="rules">
          ${shown.map((rule) => html`<${Rule} key=${rule.name} rule=${rule} />`)}
        </ul>
        ${
          restaurant &&
          html`<div>
            <${NewRule} service=${service} restaurant=${restaurant} taken=${items.map(({ name }) => name)} />
          </div>`
        }
      </div>`;
    }}
  <//>`;
}

function Rule({ rule }) {
  const { name, active, restaurant_ids: ids } = rule;
  return html`<li class="heading">
    <div>
      <h3>
        ${name} <span class=${active ? "tag good" : "tag"}>${active ? "in force" : "not in force now"}</span>
      </h3>
      <p class="note">${describe(rule)}</p>
      <p>
        ${ids
          .slice(0, MOST_NAMED)
          .map((id, index) => html`${index > 0 && ", "}<${LinkById} key=${id} restaurant_id=${id} />`)}
        ${ids.length > MOST_NAMED && ` and ${number(ids.length - MOST_NAMED)} more`}
      </p>
    </div>
    <${Write}
      opener="Delete"
      name="Delete ${name}"
      title="Delete the rule “${name}”?"
      confirm="Delete it"
      write=${() => ask("rules/-", { method: "DELETE", query: { name } })}
    >
      <p>It ends at once${ids.length > 1 && `, for all ${number(ids.length)} of its restaurants`}.</p>
    <//>
  </li>`;
}

function NewRule({ service, restaurant, taken }) {
  const write = async ({ name, position, factor, ...fields }) => {
    if (taken.includes(name.trim())) throw new Failure(409, "A rule has that name already. Choose another.");
    const given = withoutEmpty({ ...fields, position: Number(position), factor: Number(factor) });
    const json = { ...given, restaurant_ids: [restaurant.restaurant_id] };
    await ask("rules/-", { method: "PUT", query: { name }, json });
  };
  return html`<${Write}
    opener="Add a rule"
    primary
    title="A rule for ${nameOf(restaurant)}"
    confirm="Add the rule"
    write=${write}
  >
    <${RuleFields} cities=${service.cities} />
    <p class="note">
      It holds in everyone's real lists. Dates are in UTC, and without them it holds from now on.
    </p>
  <//>`;
}

function RuleFields({ cities }) {
  const [action, setAction] = useState("boost");
  return html`<div class="pairs">
    <label class="wide">
      Name
      <input name="name" required maxlength="100" placeholder="Such as spring-campaign" />
    </label>
    <label class="wide">
      Action
      <select name="action" onChange=${(event) => setAction(event.target.value)}>
        ${Object.entries(ACTIONS).map(([value, text]) => html`<option value=${value}>${text}</option>`)}
      </select>
    </label>
    ${
      action === "pin" &&
      html`<label class="wide">
        Place in the list
        <input name="position" type="number" required min="1" max="1000" defaultValue="1" />
      </label>`
    }
    ${
      action === "boost" &&
      html`<label class="wide">
        Times as relevant
        <input name="factor" type="number" required min="0.01" step="any" defaultValue="2" />
      </label>`
    }
    <label>From<input name="from" type="date" /></label>
    <label>Until<input name="until" type="date" /></label>
    ${
      cities.length > 1 &&
      html`<label class="wide">
        Only in lists that ask for
        <select name="city">
          <option value="">Any city, or none</option>
          ${cities.toSorted().map((city) => html`<option>${city}</option>`)}
        </select>
      </label>`
    }
  </div>`;
}
