// Draws the restaurants as a map, from the catalogue's own positions. A point is [latitude, longitude].

import { html, useLayoutEffect, useMemo, useRef, useState } from "../html.js";
import { distance, KM_A_DEGREE } from "../words.js";

const RADIANS = Math.PI / 180;
const OUTLIERS = 0.02; // of the points at each edge, which the first view may leave out
const NARROWEST = 0.005; // degrees, for the first view
const NEIGHBOURHOOD = 0.1; // degrees
const STEP = 12; // pixels, for an arrow key
const SLIP = 5; // pixels that a tap may move
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

// Mercator's projection, in degrees of longitude, with y downwards.
const project = ([latitude, longitude]) => [longitude, -Math.asinh(Math.tan(latitude * RADIANS)) / RADIANS];
const unproject = ([x, y]) => [
  Math.atan(Math.sinh(-y * RADIANS)) / RADIANS,
  Math.max(-180, Math.min(180, x)),
];

/** Returns the view that holds nearly all points: its centre, and how many degrees fit its height. */
function fitted(projected) {
  const [[left, right], [top, bottom]] = [0, 1].map((axis) => {
    const sorted = Float64Array.from(projected, (point) => point[axis]).sort();
    const skipped = Math.floor(OUTLIERS * sorted.length);
    return [sorted[skipped] ?? 0, sorted.at(-1 - skipped) ?? 0];
  });
  const span = 1.15 * Math.max(right - left, bottom - top, NARROWEST);
  return { centre: [(left + right) / 2, (top + bottom) / 2], span };
}

function draw(canvas, { centre, span }, { projected, items, position, radiusKm }) {
  const { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const [pen, style, scale] = [canvas.getContext("2d"), getComputedStyle(canvas), height / span];
  const pixel = ([x, y]) => [width / 2 + (x - centre[0]) * scale, height / 2 + (y - centre[1]) * scale];
  const pixelsAKm = (latitude) => scale / KM_A_DEGREE / Math.cos(latitude * RADIANS);
  const disc = (point, radius, fillStyle, globalAlpha = 1) => {
    Object.assign(pen, { fillStyle, globalAlpha }).beginPath();
    pen.arc(...pixel(point), radius, 0, 2 * Math.PI);
    pen.fill();
  };
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: "600 11px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  for (const point of projected) disc(point, projected.length > 1000 ? 1.2 : 2, style.color, 0.45);
  if (position && radiusKm)
    disc(project(position), radiusKm * pixelsAKm(position[0]), style.caretColor, 0.16);
  for (const [index, { latitude, longitude }] of [...items.entries()].reverse()) {
    if (latitude == null) continue;
    const point = project([latitude, longitude]);
    disc(point, 10, style.backgroundColor);
    disc(point, 9, style.accentColor);
    Object.assign(pen, { fillStyle: style.backgroundColor }).fillText(index + 1, ...pixel(point));
  }
  if (position) {
    disc(project(position), 9, style.backgroundColor);
    disc(project(position), 6.5, style.caretColor);
  }
  const perKm = pixelsAKm(unproject(centre)[0]);
  const power = 10 ** Math.floor(Math.log10(80 / perKm));
  const km = power * [5, 2, 1].find((times) => times * power * perKm <= 80.001);
  Object.assign(pen, { fillStyle: style.color, globalAlpha: 1, textAlign: "left" }).fillRect(
    10,
    height - 10,
    km * perKm,
    2,
  );
  if (km >= 0.01) pen.fillText(distance(km), 10, height - 19);
}

/**
 * Numbers `items` over the `points`. With `onPick`, a tap or an arrow key chooses a position.
 * Without it, the map opens on the neighbourhood of `position`.
 */
export function RestaurantMap({ points, items = [], position, radiusKm, onPick }) {
  const [canvas, drag] = [useRef(), useRef()];
  const projected = useMemo(() => points.map(project), [points]);
  const whole = useMemo(() => fitted(projected), [projected]);
  const [moved, setView] = useState(null);
  const view = moved ?? (onPick ? whole : { centre: project(position), span: NEIGHBOURHOOD });
  useLayoutEffect(() => {
    // An observer also reports the size that it first finds, so this draws after every change.
    const element = canvas.current;
    const layers = { projected, items, position, radiusKm };
    const observer = new ResizeObserver(() => element.clientHeight && draw(element, view, layers));
    observer.observe(element);
    return () => observer.disconnect();
  });

  const shifted = (point, pixels) =>
    point.map((at, axis) => at + (pixels[axis] * view.span) / canvas.current.clientHeight);
  const zoom = (factor) => {
    const span = Math.max(NARROWEST / 10, Math.min(360, view.span / factor));
    setView({ centre: position ? project(position) : view.centre, span });
  };
  const press = (event) => {
    event.target.setPointerCapture(event.pointerId);
    drag.current = { x: event.clientX, y: event.clientY, centre: view.centre, isTap: true };
  };
  const move = ({ clientX, clientY }) => {
    if (!drag.current) return;
    const pixels = [drag.current.x - clientX, drag.current.y - clientY];
    drag.current.isTap &&= Math.hypot(...pixels) < SLIP;
    if (!drag.current.isTap) setView({ ...view, centre: shifted(drag.current.centre, pixels) });
  };
  const release = ({ type, offsetX, offsetY, target }) => {
    const pixels = [offsetX - target.clientWidth / 2, offsetY - target.clientHeight / 2];
    if (type === "pointerup" && drag.current?.isTap) onPick?.(unproject(shifted(view.centre, pixels)));
    drag.current = null;
  };
  const nudge = (event) => {
    if (!onPick || !ARROWS[event.key]) return;
    event.preventDefault();
    const pixels = ARROWS[event.key].map((sign) => sign * STEP);
    onPick(unproject(shifted(position ? project(position) : view.centre, pixels)), {
      replace: Boolean(position),
    });
  };
  const name = `A map of the restaurants${onPick ? ". A tap or an arrow key chooses a position" : ""}`;
  return html`<div class="map">
    <canvas
      ref=${canvas}
      role=${onPick ? "application" : "img"}
      aria-label=${name}
      tabindex=${onPick && 0}
      onpointerdown=${press}
      onpointermove=${move}
      onpointerup=${release}
      onpointercancel=${release}
      onKeyDown=${nudge}
    />
    <div class="zoom">
      <button aria-label="Zoom in" onClick=${() => zoom(2)}>+</button>
      <button aria-label="Zoom out" onClick=${() => zoom(0.5)}>−</button>
      ${moved && html`<button aria-label="Reset the map" onClick=${() => setView(null)}>↺</button>`}
    </div>
  </div>`;
}
