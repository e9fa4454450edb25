// Whatever comes from the service enters the page as text, never as markup.

export const find = (selector, within = document) => within.querySelector(selector);

export const fromTemplate = (id) => find(`template#${id}`).content.firstElementChild.cloneNode(true);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Leaves the image hidden if the browser cannot draw it. */
export function showImage(image, blob) {
  image.onload = image.onerror = (event) => {
    image.hidden = event.type === "error";
    URL.revokeObjectURL(image.src);
  };
  image.src = URL.createObjectURL(blob);
}

/** The second half of a double click would land on whichever card has taken the place of the first. */
export const onSingleClick = (act) => (event) => (event.detail > 1 ? undefined : act());
