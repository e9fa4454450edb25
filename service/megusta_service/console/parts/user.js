// Chooses whom a list is for, and shows their reviews and the ratings being tried for them.

import { change } from "../address.js";
import { ask, askUser } from "../api.js";
import { html, useState } from "../html.js";
import { triedRatings, withRating } from "../lists.js";
import { counted, label, number } from "../words.js";
import { LinkById, RestaurantLink } from "./cards.js";
import { Loaded, useReply } from "./loading.js";
import { Write } from "./write.js";

const SAMPLE_USERS = 3;
const REVIEWS_AT_ONCE = 100;
const OWN_EVENT = "console-"; // begins the `event_id` of a rating saved here, so that it can be taken back

const stars = (rating) => (rating === null ? "visit" : `${number(rating, 2)} ★`);
const sendEvents = (events) => ask("feedback", { json: { events } });

/** Ratings were tried for one person, and must never pass to the next. */
const choose = (user, params) => user !== (params.user ?? "") && change({ user, rated: "" });

export function UserPanel({ service, params }) {
  const { user = "" } = params;
  const submit = (event) => {
    event.preventDefault();
    choose(event.target.elements.user.value.trim(), params);
  };
  return html`<section class="panel fields" aria-label="Who is hungry?">
    <form class="row" onSubmit=${submit}>
      <label>
        User id
        <input
          name="user"
          key=${user}
          defaultValue=${user}
          list="user-ids"
          autocomplete="off"
          placeholder="A newcomer"
        />
      </label>
      <button>Show</button>
    </form>
    <datalist id="user-ids">${service.user_ids.map((id) => html`<option value=${id} />`)}</datalist>
    <p class="chips">
      ${["", ...service.user_ids.slice(0, SAMPLE_USERS)].map(
        (id) =>
          html`<button aria-pressed=${id === user} title=${id} onClick=${() => choose(id, params)}>
            ${id || "Newcomer"}
          </button>`,
      )}
    </p>
    ${user ? html`<${UserRecord} key=${user} params=${params} />` : html`<${Tried} params=${params} />`}
  </section>`;
}

function UserRecord({ params }) {
  const record = useReply(["user", params.user], (signal) => askUser(params.user, signal));
  const reviews = record.data?.reviews ?? [];
  return html`
    <${Tried} params=${params}>
      ${!record.loading && !record.error && html`<${Save} params=${params} reviews=${reviews} />`}
    <//>
    <${Loaded} reply=${record} what="their reviews">
      ${(held) =>
        held
          ? html`<${Preferences} ...${held.preferences} />
              <${Saved} user_id=${held.user_id} events=${held.events} />
              <${Reviews} reviews=${reviews} />`
          : html`<p class="note">This user has no events or preferences.</p>`}
    <//>
  `;
}

function Tried({ params, children }) {
  const tried = [...triedRatings(params)].reverse();
  return (
    tried.length > 0 &&
    html`<div class="tried">
      <h3>Tried, and not stored</h3>
      <ul class="lines">
        ${tried.map(
          ([id, rating]) =>
            html`<li key=${id}>
              <${LinkById} restaurant_id=${id} /><span>${stars(rating)}</span>
              <button
                aria-label="Take back this rating"
                title="Take back"
                onClick=${() => change(withRating(params, id, null))}
              >
                ×
              </button>
            </li>`,
        )}
      </ul>
      <div class="actions">${children}<button onClick=${() => change({ rated: "" })}>Clear</button></div>
    </div>`
  );
}

function Save({ params, reviews }) {
  const [user_id, tried] = [params.user, [...triedRatings(params)]];
  const write = async (_, token) => {
    await sendEvents(
      tried.map(([restaurant_id, rating], index) => ({
        user_id,
        restaurant_id,
        rating,
        event_id: `${OWN_EVENT}${token}-${index}`,
      })),
    );
    change({ rated: "" }, { replace: true });
  };
  const replaced = (id) => reviews.find((review) => review.restaurant_id === id && review.rating !== null);
  return html`<${Write}
    key=${params.rated}
    opener="Save as real"
    title="Save as ${user_id}'s own reviews?"
    confirm="Save ${counted(tried.length, "review")}"
    write=${write}
  >
    <p>
      They will change this user's real lists, and the next training will learn from them. You can take them
      back here.
    </p>
    <ul class="lines">
      ${tried.map(
        ([id, rating]) =>
          html`<li key=${id}>
            <${LinkById} restaurant_id=${id} />
            ${replaced(id) && html`<span class="tag bad">replaces their ${stars(replaced(id).rating)}</span>`}
            <span>${stars(rating)}</span>
          </li>`,
      )}
    </ul>
  <//>`;
}

function Saved({ user_id, events }) {
  const saved = events.filter(({ event_id, status }) => event_id?.startsWith(OWN_EVENT) && !status);
  return (
    saved.length > 0 &&
    html`<div class="saved">
      <h3>Saved from the console</h3>
      <ul class="lines">
        ${saved.map(
          ({ restaurant_id, rating, event_id }) =>
            html`<li key=${event_id}>
              <${LinkById} restaurant_id=${restaurant_id} /><span>${stars(rating)}</span>
              <${Write}
                opener="Take back"
                title="Take back this rating?"
                confirm="Take it back"
                write=${() => sendEvents([{ user_id, restaurant_id, rating, event_id, status: "cancelled" }])}
              >
                <p>
                  It stops counting at once. Any earlier review of this restaurant by ${user_id} counts again.
                </p>
              <//>
            </li>`,
        )}
      </ul>
    </div>`
  );
}

const Preferences = ({ categories, exclude_categories, attributes }) =>
  Object.entries({ Likes: categories, Avoids: exclude_categories, Needs: attributes }).map(
    ([verb, names]) =>
      names?.length > 0 && html`<p class="note"><b>${verb}</b> ${names.map(label).join(", ")}</p>`,
  );

function Reviews({ reviews }) {
  const [count, setCount] = useState(REVIEWS_AT_ONCE);
  return html`<details class="reviews">
    <summary>Reviews (${number(reviews.length)})</summary>
    <ul class="lines">
      ${reviews
        .slice(-count)
        .reverse()
        .map(
          (review) =>
            html`<li key=${review.restaurant_id}>
              <${RestaurantLink} item=${review} /><span>${stars(review.rating)}</span>
            </li>`,
        )}
    </ul>
    ${
      count < reviews.length &&
      html`<button onClick=${() => setCount(Infinity)}>
        Show the other ${number(reviews.length - count)}
      </button>`
    }
  </details>`;
}
