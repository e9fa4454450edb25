// Search by words, or by a photo that is chosen, dropped or pasted.

import { ask, latestOnly } from "./api.js";
import { card } from "./cards.js";
import { element, find, showImage } from "./dom.js";

const note = find("#search-note");
const nextSignal = latestOnly();

export function start(overview) {
  find("#words").onsubmit = (event) => {
    event.preventDefault();
    find("#drop img").hidden = true;
    return show({ query: { q: event.target.q.value, limit: 12 } }, wordCard, "each with what matched");
  };
  const input = find("#drop input");
  if (!overview.searches_photos) {
    input.disabled = true;
    note.textContent = `Model ${overview.version} was trained without photos, and so searches only by words.`;
    return;
  }
  input.onchange = () => search(input.files[0]);
  document.onpaste = (event) => search(event.clipboardData.files[0]);
  document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => {
    event.preventDefault();
    return search(event.dataTransfer.files[0]);
  };
}

function search(photo) {
  if (!photo) return;
  location.hash = "search";
  showImage(find("#drop img"), photo);
  const photoCard = (item) => card(item, `similarity ${item.similarity.toFixed(2)}`);
  return show({ photo, query: { limit: 12 } }, photoCard, "each with its closest photo");
}

function wordCard(item) {
  const node = card(item, item.matches[0].field);
  const quoted = item.matches.filter(({ field }) => field === "review" || field === "description");
  find(".reasons", node).append(...quoted.map(({ text }) => element("li", {}, `“${text}”`)));
  return node;
}

async function show(request, cardOf, about) {
  find("#matches").replaceChildren();
  note.textContent = "Looking…";
  try {
    const { items } = await ask("search", { ...request, signal: nextSignal() });
    find("#matches").replaceChildren(...items.map(cardOf));
    note.textContent = items.length ? `${items.length} places, ${about}.` : "Nothing matches.";
  } catch (error) {
    if (error.name !== "AbortError") note.textContent = error.message;
  }
}
