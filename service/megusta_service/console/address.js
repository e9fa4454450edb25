// The address holds the whole view, as in #/compare?user=u1&city=Lugo, so it survives a reload and Back.

import { useLayoutEffect, useState } from "./html.js";

// Who asks, and with which filters. These follow from view to view.
const SHARED = [
  "user",
  "rated",
  "city",
  "cuisine",
  "need",
  "price",
  "at",
  "open",
  "position",
  "radius",
  "variety",
];

export const withoutEmpty = (fields) =>
  Object.fromEntries(Object.entries(fields).filter(([, value]) => value));

/** Returns the view's name, its parameters, and the photo searched for, which only the history holds. */
function current() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return {
    view,
    params: withoutEmpty(Object.fromEntries(new URLSearchParams(query))),
    photo: history.state?.photo,
  };
}

function addressOf(view, params) {
  const query = String(new URLSearchParams(withoutEmpty(params)));
  return `#/${view}${query && "?"}${query}`;
}

/** Returns a link to a view, for the same user and filters. */
export function linkTo(view, params = {}) {
  const own = current().params;
  return addressOf(view, { ...Object.fromEntries(SHARED.map((name) => [name, own[name]])), ...params });
}

function visit(address, state, replace) {
  history[replace || address === location.hash ? "replaceState" : "pushState"](state, "", address);
  dispatchEvent(new Event("popstate"));
}

/** Changes some of this view's parameters, and returns to a list's first page. An empty value clears one. */
export function change(changes, { replace = false, photo = current().photo } = {}) {
  const { view, params } = current();
  const next = { ...params, pages: "", ...changes };
  visit(addressOf(view, next), next.photo ? { photo } : null, replace);
}

function followLink(event) {
  const link = event.target.closest('a[href^="#/"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  visit(link.getAttribute("href"), null);
  scrollTo(0, 0);
}

export function useAddress() {
  const [address, setAddress] = useState(current);
  useLayoutEffect(() => {
    const read = () => setAddress(current());
    addEventListener("popstate", read);
    addEventListener("click", followLink);
    return () => removeEventListener("popstate", read);
  }, []);
  return address;
}
