// Puts the API's values into words.

const DAYS = { Mo: "Mon", Tu: "Tue", We: "Wed", Th: "Thu", Fr: "Fri", Sa: "Sat", Su: "Sun", off: "closed" };
const COMPASS = ["north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west"];
const CITY_RADIUS_KM = 30;

export const KM_A_DEGREE = 111.2;

export const nameOf = ({ name, restaurant_id }) => name ?? restaurant_id;
export const label = (name) => name.replaceAll("_", " ");
export const number = (value, digits = 0) => value.toLocaleString("en", { maximumFractionDigits: digits });
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share, digits = 0) => `${number(100 * share, digits)}%`;
export const distance = (km) => (km < 0.995 ? `${10 * Math.round(100 * km)} m` : `${number(km, 1)} km`);
export const joined = (parts) => parts.filter(Boolean).join(" · ");

// A score is never a certainty, though it may round to one.
export const chance = (score) => `${percent(Math.min(score, 0.99))} likely to please`;

export const day = (date) => new Date(date).toLocaleDateString(undefined, { dateStyle: "medium" });
export const moment = (date) =>
  new Date(date).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

/** Makes OpenStreetMap's syntax for opening hours easier to read. */
export const openingHours = (hours) =>
  hours
    .replace(/\b(Mo|Tu|We|Th|Fr|Sa|Su|off)\b/g, (name) => DAYS[name])
    .replace(/([a-z]) (?=\d|closed)/g, "$1\u00a0")
    .replace(/ ?, ?/g, ", ")
    .replace(/ ?; ?/g, " · ")
    .replaceAll("-", "–\u2060");

export const kindOf = ({ categories = [], price }) =>
  joined([...categories.map(label), "$".repeat(price ?? 0)]);

/** Says which branch this is: by its address, or else by where it lies from the catalogue's centre. */
export function whereIs({ address, latitude, longitude, ...restaurant }, { centre, cities }) {
  const city = !(cities.length === 1 && cities[0] === restaurant.city) && restaurant.city;
  if (address || latitude == null) return joined([address, !address?.includes(city) && city]);
  const north = (latitude - centre?.[0]) * KM_A_DEGREE;
  const east = (longitude - centre?.[1]) * KM_A_DEGREE * Math.cos((latitude * Math.PI) / 180);
  const km = Math.hypot(north, east);
  if (!(km < CITY_RADIUS_KM)) return joined([city, `${latitude.toFixed(3)}, ${longitude.toFixed(3)}`]);
  const direction = COMPASS.at(Math.round((4 * Math.atan2(east, north)) / Math.PI));
  return joined([km < 0.1 ? "In the centre" : `${distance(km)} ${direction} of the centre`, city]);
}
