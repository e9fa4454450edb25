// The list for one user or a newcomer, which changes with each rating.

import { ask, latestOnly } from "./api.js";
import { addStars, card, nameOf } from "./cards.js";
import { element, find, onSingleClick } from "./dom.js";

const LIST_LENGTH = 12;
const SAMPLE_USERS = 5;
const MOST_REVIEWS = 50;

const list = find("#list");
const filters = find("#filters");
const nextSignal = latestOnly();

let scale;
let userId = ""; // empty for a newcomer
let history = []; // the newcomer's, which only this page holds
let listedItems = [];

export async function start(overview, userIds) {
  scale = overview;
  addOptions(filters.elements.city, overview.cities);
  addOptions(filters.elements.category, overview.categories);
  find("#user-ids").replaceChildren(...userIds.map((value) => element("option", { value })));
  find("#sample-users").replaceChildren(
    ...["", ...userIds.slice(0, SAMPLE_USERS)].map((value) =>
      element("button", { value, onclick: () => selectUser(value) }, value || "Newcomer"),
    ),
  );
  find("#who").onsubmit = () => selectUser(find("#who input").value);
  filters.onchange = () => refresh();
  list.onpointermove = () => list.classList.remove("unmoved");
  find("#reviews").open = find("#narrow").open = matchMedia("(min-width: 50rem)").matches;
  await selectUser("");
}

function addOptions(select, names) {
  select.append(...names.toSorted().map((value) => element("option", { value }, value)));
  select.parentElement.hidden = names.length < 2;
}

function selectUser(id) {
  userId = find("#who input").value = id;
  for (const chip of find("#sample-users").children) chip.ariaPressed = String(chip.value === id);
  return refresh();
}

async function rate(item, rating) {
  const { restaurant_id } = item;
  const position = listedItems.indexOf(item);
  if (userId) {
    await ask("feedback", { json: { events: [{ user_id: userId, restaurant_id, rating }] } });
  } else {
    const others = history.filter((review) => review.restaurant_id !== restaurant_id);
    history = [...others, { restaurant_id, rating, name: item.name }];
  }
  await refresh(`Rated ${nameOf(item)} ${rating} of ${scale.highest_rating}.`);
  (list.children[position] ?? list.lastElementChild)?.focus({ preventScroll: true });
}

async function forget(review) {
  history = history.filter((other) => other !== review);
  await refresh(`Took back ${nameOf(review)}.`);
  find("#reviews summary").focus();
}

/** With `news` of a rating, it marks the restaurants that the rating moved up. */
async function refresh(news) {
  const signal = nextSignal();
  const user = userId
    ? { user_id: userId }
    : { history: history.map(({ restaurant_id, rating }) => ({ restaurant_id, rating })) };
  const json = { ...user, ...readFilters(), limit: LIST_LENGTH, explain: true };
  const [reply, reviews] = await Promise.all([ask("recommendations", { json, signal }), fetchReviews(signal)]);
  const before = news && listedItems.map((item) => item.restaurant_id);
  listedItems = reply.items;
  list.classList.add("unmoved");
  list.replaceChildren(...listedItems.map((item, position) => ratedCard(item, position, before)));
  showReviews(reviews);
  find("#list-title").textContent = `For ${userId || "a newcomer"}`;
  const order = `Model ${reply.version} orders them by the chance of both going and liking it.`;
  find("#list-note").textContent = [news, advice(reply), order].filter(Boolean).join(" ");
}

function readFilters() {
  const { city, category, price, open_at, diversity } = Object.fromEntries(new FormData(filters));
  return {
    city: city || null,
    categories: category ? [category] : null,
    price: Number(price) || null,
    open_at: open_at || null,
    diversity: Number(diversity) || null,
  };
}

function advice({ items, personalized }) {
  if (!items.length) return "No place is left that matches.";
  if (!userId) return "Tap a few places that you like. Nothing is stored.";
  return `${personalized ? "" : "Nothing is known of this user yet. "}A rating here is stored as their review.`;
}

async function fetchReviews(signal) {
  if (!userId) return history;
  try {
    return (await ask("users/-", { query: { user_id: userId }, signal })).reviews;
  } catch (error) {
    if (error.status === 404) return [];
    throw error;
  }
}

function ratedCard(item, position, before) {
  const percent = Math.min(99, Math.round(100 * item.score));
  const node = card(item, item.score === null ? "" : `${percent}% likely to please`);
  addStars(node, item, scale, (rating) => rate(item, rating));
  if (!userId) {
    const onclick = onSingleClick(() => rate(item, scale.highest_rating));
    Object.assign(find(".like", node), { hidden: false, ariaLabel: `I like ${nameOf(item)}`, onclick });
  }
  if (before) {
    const was = before.indexOf(item.restaurant_id);
    // Every restaurant below the one that left moves up by one, which is no news.
    find(".moved", node).textContent = was < 0 ? "new" : was > position + 1 ? `up ${was - position}` : "";
  }
  return node;
}

function showReviews(reviews) {
  const row = (review) => {
    const rating = element("span", { className: "note" }, review.rating === null ? "visit" : `${review.rating} ★`);
    const undo = element("button", { ariaLabel: `Take back ${nameOf(review)}`, onclick: () => forget(review) }, "×");
    return element("li", {}, element("span", {}, nameOf(review)), rating, ...(userId ? [] : [undo]));
  };
  find("#reviews summary").textContent = `Reviews (${reviews.length})`;
  find("#reviews ul").replaceChildren(...reviews.slice(-MOST_REVIEWS).reverse().map(row));
}
