// Search by a photo that is chosen, dropped or pasted.

import { ask, latestOnly } from "./api.js";
import { card } from "./cards.js";
import { find, showImage } from "./dom.js";

const note = find("#search-note");
const nextSignal = latestOnly();

export function start(overview) {
  const input = find("#drop input");
  if (!overview.searches_photos) {
    input.disabled = true;
    note.textContent = `Model ${overview.version} was trained without photos, and so cannot search by one.`;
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

async function search(photo) {
  if (!photo) return;
  location.hash = "search";
  showImage(find("#drop img"), photo);
  find("#matches").replaceChildren();
  note.textContent = "Looking…";
  try {
    const { items } = await ask("search", { photo, query: { limit: 12 }, signal: nextSignal() });
    find("#matches").replaceChildren(...items.map((item) => card(item, `similarity ${item.similarity.toFixed(2)}`)));
    note.textContent = `${items.length} places, each with its closest photo.`;
  } catch (error) {
    if (error.name !== "AbortError") note.textContent = error.message;
  }
}
