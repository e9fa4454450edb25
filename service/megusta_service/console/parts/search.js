// The search box, which takes words, or a photo that is chosen, dropped or pasted.

import { change } from "../address.js";
import { html, useEffect, useMemo } from "../html.js";

// The time tells two photos of one name apart.
const searchPhoto = (photo) => photo && change({ photo: String(Date.now()), q: "" }, { photo });

function receiveFile(event) {
  const { files, types } = event.clipboardData ?? event.dataTransfer;
  if (!types.includes("Files")) return;
  event.preventDefault();
  if (event.type !== "dragover") searchPhoto(files[0]);
}

function Thumbnail({ photo }) {
  const url = useMemo(() => URL.createObjectURL(photo), [photo]);
  useEffect(() => () => URL.revokeObjectURL(url), [url]);
  return html`<img src=${url} alt="The photo searched for" />`;
}

export function SearchBox({ service: { searches_words, searches_photos }, params: { q = "" }, photo }) {
  useEffect(() => {
    const types = searches_photos ? ["paste", "dragover", "drop"] : [];
    for (const type of types) addEventListener(type, receiveFile);
    return () => types.forEach((type) => removeEventListener(type, receiveFile));
  }, [searches_photos]);
  const submit = (event) => {
    event.preventDefault();
    change({ q: event.target.elements.words.value.trim(), photo: "" });
  };
  const pick = ({ target }) => {
    searchPhoto(target.files[0]);
    target.value = ""; // or choosing the same file again would do nothing
  };
  return (
    (searches_words || searches_photos) &&
    html`<form class="search" role="search" onSubmit=${submit}>
      ${photo && html`<${Thumbnail} photo=${photo} />`}
      ${
        searches_words &&
        html`<input
            name="words"
            type="search"
            key=${q}
            defaultValue=${q}
            maxlength="300"
            aria-label="Search in words"
            placeholder="A name or a dish"
          />
          <button class="primary">Search</button>`
      }
      ${
        searches_photos &&
        html`<label class="button" title="Choose, drop or paste a photo">
          Photo<input type="file" accept="image/*" aria-label="Search by a photo" onChange=${pick} />
        </label>`
      }
    </form>`
  );
}
