// The controls for where, when and what. One for a fact that the catalogue lacks is left out.

import { change } from "../address.js";
import { ask } from "../api.js";
import { html, useState } from "../html.js";
import { activeFilters, isSearch, pointOf } from "../lists.js";
import { distance, label } from "../words.js";
import { Loaded, useReply } from "./loading.js";
import { RestaurantMap } from "./map.js";

const NOWHERE = { position: "", radius: "" };
const RADII = [0.5, 1, 2, 5, 10, 25].map((km) => [km, distance(km)]);
const PRICES = [1, 2, 3, 4].map((level) => [level, "$".repeat(level)]);
const VARIETIES = [
  ["0", "None"],
  ["0.3", "Some"],
  ["0.6", "Much"],
  ["1", "The most"],
];

const named = (names) => names.toSorted().map((name) => [name, label(name)]);
const localNow = () =>
  new Date(Date.now() - 60_000 * new Date().getTimezoneOffset()).toISOString().slice(0, 16);

export const versionOption = ({ name, state }) => [name, `${name}, ${state}`];

/** Sets one parameter of the address. `options` are pairs of a value and its text. */
export function Choice({ title, name, value = "", options, none = "Any", also }) {
  const isListed = !value || options.some(([option]) => String(option) === value);
  return html`<label>
    ${title}
    <select value=${value} onChange=${(event) => change({ [name]: event.target.value, ...also })}>
      ${none && html`<option value="">${none}</option>`}
      ${options.map(([option, text]) => html`<option value=${option}>${text}</option>`)}
      ${!isListed && html`<option value=${value}>${value}</option>`}
    </select>
  </label>`;
}

/** A panel that starts open beside the list, and closed above it on a phone. */
function Panel({ title, children }) {
  const [open] = useState(() => matchMedia("(min-width: 56rem)").matches);
  return html`<details class="panel" open=${open}>
    <summary>${title}</summary>
    <div class="fields">${children}</div>
  </details>`;
}

function Where({ service, params, items }) {
  const { city, position, radius } = params;
  const ofCity = useReply(["map", city], async (signal) =>
    city ? ask("catalogue", { query: { city }, signal }) : null,
  );
  const pick = (point, options) =>
    change({ position: point.map((degrees) => degrees.toFixed(5)).join() }, options);
  return html`<${Panel} title="Where">
    <${Loaded} reply=${ofCity} what="the map" steady>
      ${(own) =>
        html`<${RestaurantMap}
          key=${city}
          points=${(own ?? service).points}
          items=${items}
          position=${pointOf(params)}
          radiusKm=${Number(radius)}
          onPick=${pick}
        />`}
    <//>
    ${
      position
        ? html`<div class="row">
            <${Choice} title="Within" name="radius" value=${radius} none="Any distance" options=${RADII} />
            <button onClick=${() => change(NOWHERE)}>Clear position</button>
          </div>`
        : html`<p class="note">Tap the map to say where they are. Each dot is a restaurant.</p>`
    }
  <//>`;
}

function When({ service, params: { at = "", open } }) {
  const setTime = ({ target: { value } }) =>
    change({ at: value, open: value && service.has_hours && (at ? open : "1") });
  const setOpen = ({ target: { checked } }) => change({ open: checked && "1", at: at || localNow() });
  return html`
    <label class="wide">When<input type="datetime-local" value=${at} onChange=${setTime} /></label>
    ${
      service.has_hours &&
      html`<label class="check wide">
        <input type="checkbox" checked=${Boolean(open)} onChange=${setOpen} />
        Only places open ${at ? "then" : "now"}
      </label>`
    }
  `;
}

/** `items` are numbered on the map, and `children` are further controls. */
export function Filters({ service, params, items, children }) {
  const { cities, categories, attributes } = service;
  const choices = [
    cities.length > 1 && { title: "City", name: "city", options: named(cities), also: NOWHERE },
    categories.length > 1 && { title: "Cuisine", name: "cuisine", options: named(categories) },
    service.has_prices && { title: "Price", name: "price", options: PRICES },
    attributes.length > 0 && { title: "Offers", name: "need", options: named(attributes) },
    !isSearch(params) && { title: "Variety", name: "variety", options: VARIETIES, none: "Usual" },
  ];
  return html`
    ${service.centre && html`<${Where} service=${service} params=${params} items=${items} />`}
    <${Panel} title="Filters">
      <div class="pairs">
        ${choices.map((choice) => choice && html`<${Choice} ...${choice} value=${params[choice.name]} />`)}
        ${children}
        ${(service.has_hours || service.reads_time) && html`<${When} service=${service} params=${params} />`}
      </div>
    <//>
  `;
}

/** The filters in force, each of which a tap clears. */
export function FilterChips({ params }) {
  const version = params.version ? [{ name: `Version: ${params.version}`, cleared: { version: "" } }] : [];
  return html`<p class="chips">
    ${[...activeFilters(params), ...version].map(
      ({ name, cleared }) =>
        html`<button class="on" title="Remove" onClick=${() => change(cleared)}>${name} ×</button>`,
    )}
  </p>`;
}
