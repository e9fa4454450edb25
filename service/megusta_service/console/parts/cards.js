// Shows restaurants: as cards, as links, and by their photos.

import { linkTo } from "../address.js";
import { askRestaurant, send } from "../api.js";
import { html, useEffect, useState } from "../html.js";
import { chance, distance, joined, kindOf, nameOf, number, openingHours, whereIs } from "../words.js";
import { useReply } from "./loading.js";

const MOST_STARS = 5;

export const RestaurantLink = ({ item }) =>
  html`<a href=${linkTo("restaurant", { id: item.restaurant_id })}>${nameOf(item)}</a>`;

/** A link for which only the id is at hand. It shows the id until the name has come. */
export function LinkById({ restaurant_id }) {
  const { data } = useReply(["restaurant", restaurant_id], (signal) =>
    askRestaurant(restaurant_id, "", { signal }),
  );
  return html`<${RestaurantLink} item=${data ?? { restaurant_id }} />`;
}

/** An <img> cannot send the key, so the photo is fetched. One that fails leaves no empty box. */
export function Photo({ restaurant_id, photo_id, version }) {
  const [url, setUrl] = useState();
  useEffect(() => {
    const controller = new AbortController();
    const made = send("restaurants/-/photos/-", {
      query: { restaurant_id, photo_id, version },
      signal: controller.signal,
    })
      .then(async (reply) => URL.createObjectURL(await reply.blob()))
      .catch(() => null);
    made.then((url) => controller.signal.aborted || setUrl(url));
    return () => {
      controller.abort();
      made.then(URL.revokeObjectURL);
    };
  }, [restaurant_id, photo_id]);
  return url !== null && html`<div class="photo">${url && html`<img src=${url} alt="" />`}</div>`;
}

/** Says which branch an item is. Where that leaves two of a list alike, it adds the id. */
export function branchOf(item, items, service) {
  const where = whereIs(item, service);
  const isTwin = (other) => other !== item && other.name === item.name && whereIs(other, service) === where;
  return joined([where, item.name && items.some(isTwin) && `id ${item.restaurant_id}`]);
}

/** `footer`, if given, is a function of an item and its position. An item may carry `news` of its own. */
export const Cards = ({ items, service, version, footer }) =>
  html`<ol class="cards">
    ${items.map(
      (item, position) =>
        html`<li class="card" key=${item.restaurant_id} tabindex="-1">
          ${item.photo_id && html`<${Photo} ...${item} version=${version} />`}
          <h3><span class="rank">${position + 1}</span><${RestaurantLink} item=${item} /></h3>
          <p class="note">${kindOf(item)}</p>
          <p class="note">${branchOf(item, items, service)}</p>
          ${item.hours && html`<p class="note">${openingHours(item.hours)}</p>`}
          <${Tags} ...${item} />
          <ul class="reasons">
            ${item.reasons?.map(({ text }) => html`<li>${text}</li>`)}
            ${item.matches?.map(
              ({ field, text }) => html`<li>Its ${field}${text ? `: “${text}”` : " matches"}</li>`,
            )}
          </ul>
          ${footer?.(item, position)}
        </li>`,
    )}
  </ol>`;

const Tags = ({ score, like, distance_km, similarity, promoted, explored, news }) =>
  html`<p class="tags">
    ${score != null && html`<span class=${like ? "tag good" : "tag"}>${chance(score)}</span>`}
    ${distance_km != null && html`<span class="tag">${distance(distance_km)} away</span>`}
    ${similarity != null && html`<span class="tag">similarity ${similarity.toFixed(2)}</span>`}
    ${promoted && html`<span class="tag warm">promoted</span>`}
    ${explored && html`<span class="tag warm">new or little known</span>`}
    ${news && html`<span class="tag news">${news}</span>`}
  </p>`;

/** Returns each whole rating of a short scale, or else five that are spread over it. */
function ratingsOn({ lowest_rating: low, highest_rating: high }) {
  const steps = Number.isInteger(high - low) ? Math.min(high - low, MOST_STARS - 1) : MOST_STARS - 1;
  return Array.from({ length: steps + 1 }, (_, step) => {
    const exact = low + (step * (high - low)) / steps;
    return high - low > steps ? Math.max(low, Math.min(high, Math.round(exact))) : exact;
  });
}

/** Choosing the `rating` again takes it back. */
export function Stars({ item, service, rating, onRate }) {
  // The second click of a double one would land on the card that took this one's place.
  const choose = (value) => (event) => event.detail > 1 || onRate(value === rating ? null : value);
  return html`<div class="stars" role="group" aria-label="Try a rating of ${nameOf(item)}">
    ${ratingsOn(service).map((value) => {
      const name = `${number(value, 2)} of ${service.highest_rating}`;
      return html`<button
        class=${value <= rating ? "lit" : ""}
        aria-label=${name}
        title=${name}
        aria-pressed=${value === rating}
        onClick=${choose(value)}
      >
        ★
      </button>`;
    })}
  </div>`;
}
