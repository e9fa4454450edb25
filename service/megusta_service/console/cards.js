// A restaurant as a photo card.

import { send } from "./api.js";
import { element, find, fromTemplate, onSingleClick, showImage } from "./dom.js";

const REASONS_OF_A_KIND = 2;

export const nameOf = (item) => item.name ?? item.restaurant_id;

export function card(item, figure) {
  const node = fromTemplate("card");
  const facts = [...(item.categories ?? []).slice(0, 3), "$".repeat(item.price ?? 0), item.city];
  find("h3", node).textContent = nameOf(item);
  find(".initial", node).textContent = [...nameOf(item)][0];
  find(".facts", node).textContent = facts.filter(Boolean).join(" · ");
  find(".figure", node).textContent = figure;
  find(".reasons", node).append(...reasons(item.reasons ?? []));
  if (item.photo_id) showThumbnail(find("img", node), item);
  return node;
}

/** One button for each whole rating of a short scale, or else five spread over it. */
export function addStars(node, item, scale, rate) {
  const { lowest_rating: low, highest_rating: high } = scale;
  const steps = Number.isInteger(high - low) && high - low <= 4 ? high - low : 4;
  const stars = find(".stars", node);
  stars.ariaLabel = `Rate ${nameOf(item)}`;
  for (let step = 0; step <= steps; step++) {
    const exact = low + (step * (high - low)) / steps;
    const rating = high - low > steps ? Math.max(low, Math.min(high, Math.round(exact))) : exact;
    const title = `${rating} of ${high}`;
    stars.append(element("button", { title, ariaLabel: title, onclick: onSingleClick(() => rate(rating)) }, "★"));
  }
}

function reasons(all) {
  const strongest = (kind) => all.filter((reason) => reason.kind === kind).slice(0, REASONS_OF_A_KIND);
  return [...strongest("review"), ...strongest("signal")].map(({ kind, text }) => element("li", { className: kind }, text));
}

// Fetched, as an <img> cannot send the key.
async function showThumbnail(image, { restaurant_id, photo_id }) {
  try {
    const reply = await send("restaurants/-/photos/-", { query: { restaurant_id, photo_id } });
    showImage(image, await reply.blob());
  } catch {
    // The restaurant's initial stands in.
  }
}
