// Turns the address into a request for a list. Every request is a preview, so trying things logs nothing.

import { ask, askUser, Failure } from "./api.js";
import { distance, label, moment } from "./words.js";

const MOST_EVENTS = 10_000; // in a history
const OPENED = new Date().toISOString(); // dates a tried rating, as each page must send the same history

/** The parameters that can empty a list: what each is called, and what clearing it changes. */
export const activeFilters = ({ q, photo, show, city, cuisine, need, price, at, open, position, radius }) =>
  [
    q && { name: `Words: ${q}`, cleared: { q: "" } },
    photo && { name: "Photo", cleared: { photo: "" } },
    show === "again" && !q && !photo && { name: "Order again", cleared: { show: "" } },
    city && { name: `City: ${city}`, cleared: { city: "" } },
    cuisine && { name: `Cuisine: ${label(cuisine)}`, cleared: { cuisine: "" } },
    need && { name: `Offers: ${label(need)}`, cleared: { need: "" } },
    price && { name: `Price: ${"$$$$".slice(0, price)}`, cleared: { price: "" } },
    at && open && { name: `Open at ${moment(at)}`, cleared: { open: "" } },
    position && radius && { name: `Within ${distance(Number(radius))}`, cleared: { radius: "" } },
    position && !radius && { name: "Position", cleared: { position: "" } },
  ].filter(Boolean);

/** The ratings being tried, oldest first, as a Map from a restaurant's id. Only the address holds them. */
export function triedRatings({ rated = "" }) {
  return new Map([...new URLSearchParams(rated)].map(([id, rating]) => [id, Number(rating)]));
}

/** Returns the change to the address that tries a rating, or takes it back if `rating` is null. */
export function withRating(params, restaurant_id, rating) {
  const ratings = triedRatings(params);
  ratings.delete(restaurant_id);
  if (rating !== null) ratings.set(restaurant_id, rating);
  return { rated: String(new URLSearchParams([...ratings])) };
}

export const isSearch = ({ q, photo }) => Boolean(q || photo);
export const pointOf = ({ position }) => position?.split(",").map(Number);

/** Says who asks. A user with tried ratings is sent as a history, so that none of them is stored. */
async function asker(params, signal) {
  const tried = triedRatings(params);
  if (params.user && !tried.size) return { user_id: params.user };
  const { events = [], preferences } = (params.user && (await askUser(params.user, signal))) || {};
  const date = events.some((event) => event.date) ? OPENED : null;
  const history = [
    ...events
      .filter(
        ({ status, type, restaurant_id }) => !status && !(type === "review" && tried.has(restaurant_id)),
      )
      .map(({ restaurant_id, type, rating, date }) => ({ restaurant_id, type, rating, date }))
      .reverse(),
    ...[...tried].map(([restaurant_id, rating]) => ({ restaurant_id, rating, date })),
  ];
  return {
    history: history.slice(-MOST_EVENTS),
    attributes: [...(preferences?.attributes ?? []), params.need].filter(Boolean),
    exclude_categories: preferences?.exclude_categories,
  };
}

/** Returns a page of the list that these parameters describe: a search, or else recommendations. */
export async function askList(params, { photo, limit, cursor, explain, signal }) {
  const { user, q, city, cuisine, need, price, at, open, position, radius, variety, show, version } = params;
  const shared = {
    city,
    categories: cuisine,
    attributes: need,
    price: price && Number(price),
    at,
    open_at: open && at,
    version,
    limit,
    cursor,
    preview: true,
  };
  if (params.photo && !photo) throw new Failure(0, "An address cannot hold the photo. Choose it again.");
  if (isSearch(params)) {
    const where = position && radius ? { near: `${position},${radius}` } : { position };
    const query = { ...shared, ...where, user_id: user };
    return ask("search", params.photo ? { query, photo, signal } : { query: { ...query, q }, signal });
  }
  const [latitude, longitude] = pointOf(params) ?? [];
  const where = radius
    ? { near: { latitude, longitude, radius_km: Number(radius) } }
    : { position: { latitude, longitude } };
  const json = {
    ...shared,
    ...(position && where),
    ...(await asker(params, signal)),
    only_visited: show === "again",
    include_visited: show === "both",
    diversity: variety && Number(variety),
    explain,
  };
  return ask("recommendations", { json, signal });
}
