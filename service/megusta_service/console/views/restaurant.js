// One restaurant's page: what is known of it, those like it, its likely customers, its rules and its closing.

import { linkTo } from "../address.js";
import { askRestaurant } from "../api.js";
import { html } from "../html.js";
import { Cards, Photo } from "../parts/cards.js";
import { Loaded, useReply } from "../parts/loading.js";
import { RestaurantMap } from "../parts/map.js";
import { Write } from "../parts/write.js";
import { chance, distance, kindOf, label, nameOf, openingHours, whereIs } from "../words.js";
import { RuleList } from "./rules.js";

const MOST_PHOTOS = 8;
const MOST_SIMILAR = 10;
const AUDIENCE = 10;

function useAbout(id, path, query) {
  return useReply([`restaurant${path}`, id, query], (signal) => askRestaurant(id, path, { query, signal }));
}

export const Restaurant = ({ service, params: { id = "", user } }) =>
  html`<${Page} key=${id} service=${service} id=${id} user=${user} />`;

function Page({ service, id, user }) {
  const similar = useAbout(id, "/similar", { user_id: user, limit: MOST_SIMILAR, preview: true });
  return html`<${Loaded} reply=${useAbout(id, "")} what="the restaurant">
    ${(restaurant) =>
      html`<div class="stack">
        <div class="columns">
          <div class="stack">
            <${Facts} restaurant=${restaurant} service=${service} user=${user} />
            <section class="panel fields">
              <h2>Rules</h2>
              <${RuleList} service=${service} restaurant=${restaurant} />
            </section>
          </div>
          <${Audience} id=${id} />
          ${
            restaurant.latitude != null &&
            html`<${RestaurantMap}
              points=${service.points}
              items=${similar.data?.items}
              position=${[restaurant.latitude, restaurant.longitude]}
            />`
          }
        </div>
        <${Similar} similar=${similar} service=${service} />
      </div>`}
  <//>`;
}

function Facts({ restaurant, service, user }) {
  const { restaurant_id, hours, attributes, delivery_radius_km } = restaurant;
  const facts = {
    Where: whereIs(restaurant, service),
    Hours: hours && openingHours(hours),
    Offers: attributes?.map(label).join(", "),
    Delivers: delivery_radius_km && `within ${distance(delivery_radius_km)}`,
    Id: restaurant_id,
  };
  return html`<section class="panel fields">
    <div>
      <h1>${nameOf(restaurant)}</h1>
      <p class="note">${kindOf(restaurant)}</p>
    </div>
    ${restaurant.closed && html`<p class="notice failure">It is closed, and so in no list or search.</p>`}
    ${restaurant.description && html`<p>${restaurant.description}</p>`}
    <dl class="facts">
      ${Object.entries(facts).map(
        ([name, text]) =>
          text &&
          html`<dt>${name}</dt>
            <dd>${text}</dd>`,
      )}
    </dl>
    ${restaurant.photo_id && html`<${Gallery} id=${restaurant_id} user=${user} />`}
    <div><${Closing} restaurant=${restaurant} /></div>
  </section>`;
}

function Gallery({ id, user }) {
  const photos = useAbout(id, "/photos", { user_id: user });
  return html`<${Loaded} reply=${photos} what="its photos">
    ${({ items }) =>
      html`<div class="gallery">
        ${items.slice(0, MOST_PHOTOS).map((photo) => html`<${Photo} key=${photo.photo_id} ...${photo} />`)}
      </div>`}
  <//>`;
}

function Closing({ restaurant }) {
  const { restaurant_id, closed } = restaurant;
  const [opener, verb, effect] = closed
    ? ["Reopen", "Reopen", "It returns to everyone's lists at once."]
    : ["Mark as closed", "Close", "It leaves everyone's lists at once. You can reopen it here."];
  const write = () => askRestaurant(restaurant_id, "", { method: "PATCH", json: { closed: !closed } });
  return html`<${Write}
    opener=${opener}
    title="${verb} ${nameOf(restaurant)}?"
    confirm="${verb} it"
    write=${write}
  >
    <p>${effect}</p>
  <//>`;
}

function Audience({ id }) {
  return html`<section class="panel fields" aria-label="Likely new customers">
    <h2>Likely new customers</h2>
    <p class="note">
      They have not been here, and are the likeliest to come and like it. Choose one to see their list.
    </p>
    <${Loaded} reply=${useAbout(id, "/audience", { limit: AUDIENCE })} what="the audience">
      ${({ users }) =>
        html`<ol class="lines">
            ${users.map(
              ({ user_id, score }) =>
                html`<li>
                  <a href=${linkTo("", { user: user_id, rated: "" })}>${user_id}</a>
                  ${score != null && html`<span>${chance(score)}</span>`}
                </li>`,
            )}
          </ol>
          ${!users.length && html`<p>Nobody was found.</p>`}`}
    <//>
  </section>`;
}

function Similar({ similar, service }) {
  return html`<section class="fields">
    <h2>Similar restaurants</h2>
    <${Loaded} reply=${similar} what="similar restaurants">
      ${({ items }) =>
        items.length ? html`<${Cards} items=${items} service=${service} />` : html`<p>There are none.</p>`}
    <//>
  </section>`;
}
