// The view that puts two versions' lists side by side, for the same person and filters.

import { html } from "../html.js";
import { askList } from "../lists.js";
import { branchOf, RestaurantLink } from "../parts/cards.js";
import { EmptyList } from "../parts/empty.js";
import { Choice, FilterChips, Filters, versionOption } from "../parts/filters.js";
import { Loaded, useReply } from "../parts/loading.js";
import { UserPanel } from "../parts/user.js";
import { chance, counted, joined, kindOf } from "../words.js";

const LENGTH = 12;

const positionIn = ({ items }, item) =>
  items.findIndex(({ restaurant_id }) => restaurant_id === item.restaurant_id);

export function Compare({ service, params }) {
  if (service.versions.length < 2) {
    return html`<div class="panel empty">
      <h1>There is only one version</h1>
      <p>
        Train another with <code>megusta train --no-promote</code>, and its lists will stand here beside those
        of ${service.version}.
      </p>
    </div>`;
  }
  const left = params.left ?? service.version;
  const right = params.right ?? service.versions.find(({ name }) => name !== left).name;
  const options = service.versions.map(versionOption);
  return html`<div class="workspace">
    <aside>
      <${UserPanel} service=${service} params=${params} />
      <${Filters} service=${service} params=${params} />
    </aside>
    <section class="results">
      <h1>Two versions, for ${params.user ?? "a newcomer"}</h1>
      <${FilterChips} params=${params} />
      <div class="sides">
        <${Choice} title="Left" name="left" value=${left} none="" options=${options} />
        <${Choice} title="Right" name="right" value=${right} none="" options=${options} />
      </div>
      <${Lists} key=${params.user} service=${service} params=${params} versions=${[left, right]} />
    </section>
  </div>`;
}

function Lists({ service, params, versions }) {
  const lists = useReply(["compare", params, versions], (signal) =>
    Promise.all(versions.map((version) => askList({ ...params, version }, { limit: LENGTH, signal }))),
  );
  const show = ([left, right]) => {
    const longest = Math.max(left.items.length, right.items.length);
    if (!longest) return html`<${EmptyList} params=${{ ...params, version: left.version }} />`;
    const shared = left.items.filter((item) => positionIn(right, item) >= 0).length;
    return html`<p class="note">In both lists: ${shared} of ${counted(longest, "restaurant")}.</p>
      <div class="sides">
        <${Side} list=${left} other=${right} service=${service} />
        <${Side} list=${right} other=${left} service=${service} />
      </div>`;
  };
  return html`<${Loaded} reply=${lists} what="the lists">${show}<//>`;
}

function Side({ list, other, service }) {
  const row = (item, position) => {
    const there = positionIn(other, item);
    const move = `${there > position ? "▲" : "▼"} no. ${there + 1} in ${other.version}`;
    return html`<li key=${item.restaurant_id} class=${there < 0 ? "only" : ""}>
      <h3><span class="rank">${position + 1}</span><${RestaurantLink} item=${item} /></h3>
      <p class="note">${joined([kindOf(item), branchOf(item, list.items, service)])}</p>
      <p class="tags">
        ${there < 0 && html`<span class="tag warm">only in ${list.version}</span>`}
        ${there >= 0 && there !== position && html`<span class="tag">${move}</span>`}
        ${item.score != null && html`<span class="note">${chance(item.score)}</span>`}
      </p>
    </li>`;
  };
  return html`<ol class="panel side" aria-label="The list of ${list.version}">
    ${list.items.map(row)}
  </ol>`;
}
