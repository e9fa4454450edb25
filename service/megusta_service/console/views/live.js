// Shows how the real lists fare: their rates day by day, their health, and the A/B tests.

import { ask, reload } from "../api.js";
import { html } from "../html.js";
import { Loaded, useReply } from "../parts/loading.js";
import { Columns } from "../parts/plots.js";
import { Segments } from "../parts/segments.js";
import { counted, number, percent } from "../words.js";
import { AbTests } from "./ab_tests.js";

const PERIODS = ["7", "14", "30"].map((days) => [days, `${days} days`]);
const SECONDS_A_DAY = 86_400;

const rate = (share) => percent(share, 1);
const shortDate = (date) =>
  new Date(date).toLocaleDateString(undefined, { month: "short", day: "numeric", timeZone: "UTC" });

const RATES = {
  lists: {
    title: "Lists",
    format: number,
    about: "Recommendations that were given. The console's own are not counted.",
  },
  click_rate: { title: "Click rate", format: rate, about: "The share of lists that led to a click." },
  order_rate: {
    title: "Order rate",
    format: rate,
    about: "The share that led to an order, a booking or a visit.",
  },
};

export function Live({ service, params: { days = "14" } }) {
  const rates = useReply(["rates", days], (signal) => ask("daily-rates", { query: { days }, signal }));
  const health = useReply(["health"], (signal) => ask("health", { signal }));
  return html`<div class="stack">
    <div class="heading">
      <h1>Live rates</h1>
      <div class="actions">
        <${Segments} title="Period" name="days" value=${days} options=${PERIODS} />
        <button onClick=${reload}>Refresh</button>
      </div>
    </div>
    <${Loaded} reply=${rates} what="the rates">${({ items }) => html`<${Rates} days=${items} />`}<//>
    <${Loaded} reply=${health} what="the last day's figures">
      ${(figures) => html`<${Health} ...${figures} />`}
    <//>
    <${AbTests} service=${service} />
  </div>`;
}

function Rates({ days }) {
  if (!days.some(({ lists }) => lists)) {
    return html`<div class="panel empty">
      <h3>No lists were given in these days</h3>
      <p>
        Rates appear once your app asks for recommendations and sends back clicks and orders. What you try
        here is not counted.
      </p>
    </div>`;
  }
  const points = (field) => days.map((day) => ({ name: shortDate(day.date), value: day[field] }));
  return html`<div class="plots">
    ${Object.entries(RATES).map(([field, plot]) => html`<${Columns} ...${plot} points=${points(field)} />`)}
  </div>`;
}

function Health({ version, model_age_seconds, calibration_ratings: ratings, ...shares }) {
  const share = (field) => shares[field] !== null && rate(shares[field]);
  const age = Math.floor(model_age_seconds / SECONDS_A_DAY);
  const figures = [
    ["Unknown users", share("unknown_user_share"), "of the last day's lists that named a user"],
    ["Short lists", share("short_list_share"), "had fewer restaurants than were asked for"],
    ["Coverage", share("coverage"), "of open restaurants were shown in the last day"],
    [
      "Likes",
      share("calibration_observed"),
      `of the week's ${counted(ratings, "rating")}, where it foresaw ${share("calibration_predicted")}`,
    ],
    ["The model's age", age ? counted(age, "day") : "Under a day", `since ${version} was trained`],
  ];
  return html`<dl class="panel figures">
    ${figures.map(
      ([title, value, about]) =>
        value &&
        html`<div>
          <dt>${title}</dt>
          <dd>${value}</dd>
          <dd class="note">${about}</dd>
        </div>`,
    )}
  </dl>`;
}
