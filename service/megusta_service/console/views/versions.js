// Lists the model's versions, each with what its training found and a link to its report.

import { linkTo } from "../address.js";
import { ask } from "../api.js";
import { html } from "../html.js";
import { Loaded, useReply } from "../parts/loading.js";
import { counted, joined, moment } from "../words.js";

const DECISIONS = { ship: "tag good", "do not ship": "tag bad", "cannot tell": "tag warm" };
const FIGURES = {
  next_ndcg10: "Next visit, NDCG@10",
  ndcg10: "Lists, NDCG@10",
  ndcg10_new_users: "New users, NDCG@10",
  rank_auc: "New places, AUC",
  auc: "Likes, AUC",
};

export function Versions({ service }) {
  const versions = useReply(["versions"], (signal) => ask("versions", { signal }));
  return html`<section class="stack narrow">
    <div>
      <h1>Versions</h1>
      <p class="note">
        Each training makes one. Its figures are on its own held-out reviews, and higher is better. The report
        explains them.
      </p>
    </div>
    <${Loaded} reply=${versions} what="the versions">
      ${({ items }) =>
        html`<ul class="stack">
          ${items.map((version) => html`<${Version} key=${version.name} ...${version} service=${service} />`)}
        </ul>`}
    <//>
  </section>`;
}

function Version({ name, state, created, has_report, facts, service }) {
  const { recommendation, refusals, verdict, validation = {} } = facts;
  const sizes = ["review", "user", "restaurant", "photo"].map(
    (noun) => facts[`${noun}s`] && counted(facts[`${noun}s`], noun),
  );
  const isComparable = state !== "current" && service.versions.some((usable) => usable.name === name);
  return html`<li class="panel fields version">
    <div class="heading">
      <h2>
        ${name} <span class=${state === "current" ? "tag good state" : "tag state"}>${state}</span>
        ${recommendation && html`<span class=${DECISIONS[recommendation]}>report: ${recommendation}</span>`}
      </h2>
      <p class="actions">
        ${
          isComparable &&
          html`<a class="button" href=${linkTo("compare", { right: name })}>
            Compare with ${service.version}
          </a>`
        }
        ${
          has_report &&
          html`<a
            class="button"
            href="console/report.html?${new URLSearchParams({ version: name })}"
            aria-label="Report on ${name}"
          >
            Report
          </a>`
        }
      </p>
    </div>
    <p class="note">${joined([created && moment(created), ...sizes])}</p>
    ${
      refusals
        ? html`<p class="notice failure">
            <span><b>The gate refused it.</b> ${refusals}</span>
          </p>`
        : verdict && html`<p>${verdict}.</p>`
    }
    <dl class="figures">
      ${Object.entries(FIGURES).map(
        ([key, title]) =>
          key in validation &&
          html`<div>
            <dt>${title}</dt>
            <dd>${validation[key].toFixed(3)}</dd>
          </div>`,
      )}
    </dl>
    ${
      state === "staged" &&
      html`<p class="note">To serve it to everyone: <code>megusta promote ${name}</code></p>`
    }
  </li>`;
}
