// Small plots in HTML, so that their text keeps its size at any width. `format` puts a value into words.

import { html, useState } from "../html.js";

/** Columns from zero, one for each of `points`, which have a `name` and a `value` or null. */
export function Columns({ title, points, format, about }) {
  const [pointed, point] = useState(null);
  const shown = points[pointed] ?? points.findLast(({ value }) => value !== null) ?? points.at(-1);
  const top = Math.max(...points.map(({ value }) => value));
  const text = ({ value }) => (value === null ? "no lists" : format(value));
  return html`<figure class="panel plot">
    <figcaption>
      <h3>${title}</h3>
      <p><strong>${text(shown)}</strong> <span class="note">${shown.name}</span></p>
    </figcaption>
    <p class="note axis"><span>${format(top)}</span></p>
    <div
      class="days"
      role="img"
      aria-label=${points.map((each) => `${each.name}: ${text(each)}`).join("; ")}
      onpointerleave=${({ pointerType }) => pointerType === "mouse" && point(null)}
    >
      ${points.map(
        (each, index) =>
          html`<div class=${each === shown ? "shown" : ""} onpointerenter=${() => point(index)}>
            <i style=${{ height: `${(100 * each.value) / (top || 1)}%` }} />
          </div>`,
      )}
    </div>
    <p class="note axis"><span>${points[0].name}</span><span>${points.at(-1).name}</span></p>
    <p class="note">${about}</p>
  </figure>`;
}

/** A bar from zero for each of `rows`, which have a `name` and a `mean`, with a line from `low` to `high`. */
export function Bars({ title, rows, format, children }) {
  const ends = [0, ...rows.flatMap(({ mean, low, high }) => [mean, low, high])];
  const [least, span] = [Math.min(...ends), Math.max(...ends) - Math.min(...ends) || 1];
  const between = (from, to) => ({
    left: `${(100 * (Math.min(from, to) - least)) / span}%`,
    width: `${(100 * Math.abs(to - from)) / span}%`,
  });
  return html`<figure class="plot">
    <figcaption><h3>${title}</h3></figcaption>
    <div class="bars">
      ${rows.map(
        ({ name, mean, low, high }) =>
          html`<span>${name}</span>
            <span class="track">
              <i style=${between(0, mean)} />
              ${low != null && html`<b style=${between(low, high)} />`}
            </span>
            <span>${mean === null ? "–" : format(mean)}</span>`,
      )}
    </div>
    <p class="note">${children}</p>
  </figure>`;
}
