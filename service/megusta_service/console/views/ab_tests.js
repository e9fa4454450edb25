// Starts and stops A/B tests, and plots each one's result.

import { ask, Failure } from "../api.js";
import { html, useState } from "../html.js";
import { Loaded, useReply } from "../parts/loading.js";
import { Bars } from "../parts/plots.js";
import { Write } from "../parts/write.js";
import { counted, day, joined, number, percent } from "../words.js";

const TESTS_AT_FIRST = 3; // each result is summed from the log, which is slow

const decimal = (value) => number(value, Math.abs(value) < 1 ? 3 : 2);
const MEASURES = {
  conversion: {
    title: "Users who ordered, booked or went",
    format: (share) => percent(share, 1),
    gap: (share) => `${number(100 * share, 1)} points`,
  },
  clicks_per_user: { title: "Clicks for each user", format: decimal },
  orders_per_user: { title: "Orders for each user", format: decimal },
  value_per_user: { title: "Order value for each user", format: decimal },
};
const OUTCOMES = {
  better: { style: "tag good", says: "More of its users convert, beyond noise." },
  worse: { style: "tag bad", says: "Fewer of its users convert, beyond noise." },
  undecided: { style: "tag", says: "The difference so far could be luck." },
};

export function AbTests({ service }) {
  const tests = useReply(["ab-tests"], (signal) => ask("ab-tests", { signal }));
  const [count, setCount] = useState(TESTS_AT_FIRST);
  const others = service.versions.filter(({ state }) => state !== "current");
  const canStart = others.length > 0 && tests.data?.items.every(({ stopped }) => stopped);
  return html`<section class="stack">
    <div class="heading">
      <h1>A/B tests</h1>
      ${
        canStart &&
        html`<${NewTest}
          current=${service.version}
          versions=${others}
          taken=${tests.data.items.map(({ name }) => name)}
        />`
      }
    </div>
    <${Loaded} reply=${tests} what="the A/B tests">
      ${({ items }) =>
        html`<div class="stack">
          ${
            !items.length &&
            html`<p class="panel">
              There has been no test. One gives another version to a share of the users, and counts what they
              order.
              ${!others.length && html` It needs a second version, from <code>megusta train --no-promote</code>.`}
            </p>`
          }
          ${items.slice(0, count).map(({ name }) => html`<${Test} key=${name} name=${name} />`)}
          ${
            count < items.length &&
            html`<div class="more">
              <button onClick=${() => setCount(count + TESTS_AT_FIRST)}>Show older tests</button>
            </div>`
          }
        </div>`}<//
    >
  </section>`;
}

function Test({ name }) {
  const result = useReply(["ab-test", name], (signal) => ask("ab-tests/-", { query: { name }, signal }));
  return html`<${Loaded} reply=${result} what="the test “${name}”">
    ${(test) => html`<${Result} ...${test} />`}
  <//>`;
}

function Result({ name, version, share, started, stopped, arms, difference, outcome, warnings }) {
  const stop = () => ask("ab-tests/-/stop", { method: "POST", query: { name } });
  const facts = [
    `${percent(share, 1)} of users on ${version}`,
    `started ${day(started)}`,
    stopped ? `stopped ${day(stopped)}` : "running",
  ];
  const tally = (arm) =>
    `On ${arm.version}, ${number(arm.converted)} of ${counted(arm.users, "user")} converted.`;
  return html`<article class="panel fields test">
    <div class="heading">
      <div>
        <h2>${name} <span class=${OUTCOMES[outcome].style}>${version}: ${outcome}</span></h2>
        <p class="note">${joined(facts)}</p>
      </div>
      ${
        !stopped &&
        html`<${Write} opener="Stop" title="Stop the test “${name}”?" confirm="Stop it" write=${stop}>
          <p>Everyone gets the current version again. The result is kept, but the test cannot go on.</p>
        <//>`
      }
    </div>
    ${warnings.map((warning) => html`<p class="notice">${warning}</p>`)}
    <p>${OUTCOMES[outcome].says} ${arms.map(tally).join(" ")}</p>
    <div class="plots">
      ${Object.entries(MEASURES).map(
        ([field, measure]) =>
          html`<${Measure} ...${measure} arms=${arms} field=${field} difference=${difference[field]} />`,
      )}
    </div>
    <p class="note">Lines and ranges are 95% intervals, which hold however often you look.</p>
  </article>`;
}

function Measure({ title, format, gap = format, arms, field, difference: { mean, low, high } }) {
  const signed = (value) => `${value > 0 ? "+" : ""}${gap(value)}`;
  const rows = arms.map((arm) => ({ name: arm.version, ...arm[field] }));
  const unknown = rows.every((row) => row.mean === 0)
    ? "Neither version has had any yet."
    : "There is too little to compare yet.";
  const lead =
    low == null ? unknown : `The difference is ${signed(mean)} (${signed(low)} to ${signed(high)}).`;
  return html`<${Bars} title=${title} format=${format} rows=${rows}>${lead}<//>`;
}

function NewTest({ current, versions, taken }) {
  const write = async ({ name, version, share }) => {
    // The server would start that test anew, and lose its result.
    if (taken.includes(name.trim())) throw new Failure(409, "A test has that name already. Choose another.");
    await ask("ab-tests/-", { method: "PUT", query: { name }, json: { version, share: share / 100 } });
  };
  return html`<${Write}
    opener="Start a test"
    primary
    title="Test a version against ${current}"
    confirm="Start the test"
    write=${write}
  >
    <div class="pairs">
      <label class="wide">Name<input name="name" required maxlength="100" /></label>
      <label>
        Version
        <select name="version">
          ${versions.map(({ name }) => html`<option>${name}</option>`)}
        </select>
      </label>
      <label>
        Per cent of users
        <input name="share" type="number" required min="1" max="99" defaultValue="50" />
      </label>
    </div>
    <p class="note">
      That share of your real users gets its lists from now on, and each user always gets the same version.
    </p>
  <//>`;
}
