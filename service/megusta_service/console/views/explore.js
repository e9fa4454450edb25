// The view for trying the recommender: one person's list or search, which follows every filter and rating.

import { change } from "../address.js";
import { html, useLayoutEffect, useRef, useState } from "../html.js";
import { askList, isSearch, triedRatings, withRating } from "../lists.js";
import { Cards, Stars } from "../parts/cards.js";
import { EmptyList } from "../parts/empty.js";
import { Choice, FilterChips, Filters, versionOption } from "../parts/filters.js";
import { Loaded, useReply } from "../parts/loading.js";
import { SearchBox } from "../parts/search.js";
import { Segments } from "../parts/segments.js";
import { UserPanel } from "../parts/user.js";
import { counted, nameOf, number } from "../words.js";

const PAGE = 12;
const SCOPES = Object.entries({ "": "New to them", again: "Order again", both: "Both" });

/** Loads as many pages as the address asks for, and keeps those that it has when that number rises. */
function useList({ pages: wanted = 1, ...params }, photo) {
  const key = JSON.stringify(params);
  const reply = useReply(["list", key, wanted], async (signal, before) => {
    const pages = before?.key === key && before.pages.length < wanted ? [...before.pages] : [];
    while (!pages.length || (pages.length < wanted && pages.at(-1).next)) {
      pages.push(
        await askList(params, { photo, limit: PAGE, cursor: pages.at(-1)?.next, explain: true, signal }),
      );
    }
    return { ...pages.at(-1), key, params, pages, items: pages.flatMap((page) => page.items) };
  });
  // One person's cards must never stand under another's name.
  return reply.data?.params.user === params.user ? reply : { ...reply, data: undefined };
}

function titleOf({ user, q, photo, show }) {
  const person = user ?? "a newcomer";
  if (q || photo) return `${photo ? "Like this photo" : `“${q}”`}, for ${person}`;
  return show === "again" ? `Order again, for ${person}` : `For ${person}`;
}

function adviceOn(params) {
  const order = isSearch(params)
    ? "The best matches come first. Tap stars to try a rating."
    : "First come those that they are likeliest to both visit and like. Tap stars to try a rating.";
  return `${order} Nothing is stored${params.user ? " unless you save it" : ""}.`;
}

export function Explore({ service, params, photo }) {
  const list = useList(params, photo);
  const hasVisits = params.user || params.rated || params.show;
  const others = service.versions.filter(({ state }) => state !== "current");
  return html`<div class="workspace">
    <${SearchBox} service=${service} params=${params} photo=${photo} />
    <aside>
      <${UserPanel} service=${service} params=${params} />
      <${Filters} service=${service} params=${params} items=${list.data?.items}>
        ${
          others.length > 0 &&
          html`<${Choice}
            title="Version"
            name="version"
            value=${params.version}
            none="${service.version}, current"
            options=${others.map(versionOption)}
          />`
        }
      <//>
    </aside>
    <section class="results">
      <div class="heading">
        <h1>${titleOf(params)}</h1>
        ${
          hasVisits &&
          !isSearch(params) &&
          html`<${Segments} title="Which restaurants" name="show" value=${params.show} options=${SCOPES} />`
        }
      </div>
      <p class="note">${adviceOn(params)}</p>
      <${FilterChips} params=${params} />
      <${Loaded} reply=${list} what="the list">
        ${(data) => html`<${List} service=${service} list=${data} params=${params} photo=${photo} />`}
      <//>
    </section>
  </div>`;
}

/** Marks the items that a rating has moved up. All below the rated one move up by one, which is no news. */
function withNews(items, before) {
  return items.map((item, position) => {
    const was = before.findIndex(({ restaurant_id }) => restaurant_id === item.restaurant_id);
    return {
      ...item,
      news:
        was < 0 ? position < items.length - 1 && "▲ just in" : was > position + 1 && `▲ up ${was - position}`,
    };
  });
}

function List({ service, list, params, photo }) {
  const [element, tried] = [useRef(), triedRatings(params)];
  const [last, setLast] = useState(null); // the latest rating, and the list as it was before
  const rated = last?.address === location.hash && last.before !== list && last;
  useLayoutEffect(() => {
    // A rated card leaves the list. The next takes its focus, but not its hover until the pointer moves.
    if (rated && document.activeElement === document.body) {
      element.current?.querySelectorAll(".card")[rated.position]?.focus({ preventScroll: true });
    }
    element.current?.classList.add("unmoved");
  }, [list]);
  if (!list.items.length) return html`<${EmptyList} params=${list.params} photo=${photo} />`;

  const stars = (item, position) => {
    const rate = (rating) => {
      change({ ...withRating(params, item.restaurant_id, rating), pages: params.pages });
      setLast(rating === null ? null : { item, position, rating, before: list, address: location.hash });
    };
    return html`<${Stars}
      item=${item}
      service=${service}
      rating=${tried.get(item.restaurant_id)}
      onRate=${rate}
    />`;
  };
  const more = () => change({ pages: list.pages.length + 1 }, { replace: true });
  const items = rated ? withNews(list.items, rated.before.items) : list.items;
  return html`<div ref=${element} onpointermove=${() => element.current.classList.remove("unmoved")}>
    ${
      params.user &&
      !list.personalized &&
      html`<p class="notice">Nothing is known of this user, so they get a stranger's list.</p>`
    }
    <${Cards} items=${items} service=${service} version=${params.version} footer=${stars} />
    <div class="more">
      ${list.next && html`<button onClick=${more}>Show more</button>`}
      <p class="note">
        ${counted(items.length, "restaurant")} from ${list.version}${!list.next && ", and that is all"}.
      </p>
    </div>
    ${
      rated &&
      html`<p class="toast" role="status">
        <span>Trying ${number(rated.rating, 2)} ★ for ${nameOf(rated.item)}</span>
        <button onClick=${() => change({ rated: rated.before.params.rated, pages: params.pages })}>
          Undo
        </button>
      </p>`
    }
  </div>`;
}
