// The console's frame: the navigation, what every view needs to know of the catalogue, and the view itself.

import { linkTo, useAddress } from "./address.js";
import { ask, forgetKey, reload, storedKey, useConnection } from "./api.js";
import { html, render, useEffect } from "./html.js";
import { KeyGate } from "./parts/key.js";
import { Loaded, useReply } from "./parts/loading.js";
import { Compare } from "./views/compare.js";
import { Explore } from "./views/explore.js";
import { Live } from "./views/live.js";
import { Restaurant } from "./views/restaurant.js";
import { Rules } from "./views/rules.js";
import { Versions } from "./views/versions.js";

const VIEWS = new Map([
  ["", { title: "Try", View: Explore }],
  ["compare", { title: "Compare", View: Compare }],
  ["rules", { title: "Rules", View: Rules }],
  ["live", { title: "Live", View: Live }],
  ["versions", { title: "Versions", View: Versions }],
  ["restaurant", { title: "Restaurant", View: Restaurant, unlisted: true }],
]);
const CANNOT_ANSWER = ["damaged", "older format", "newer format"];

async function askService(signal) {
  const [overview, catalogue, users, versions] = await Promise.all(
    ["overview", "catalogue", "users", "versions"].map((path) => ask(path, { signal })),
  );
  const usable = versions.items.filter(({ state }) => !CANNOT_ANSWER.includes(state));
  return { ...overview, ...catalogue, user_ids: users.user_ids, versions: usable };
}

function Console() {
  const address = useAddress();
  const service = useReply(["service", address.view], askService); // anew for each, to notice a promotion
  const { stale } = useConnection();
  const { title, View } = VIEWS.get(address.view) ?? VIEWS.get("");
  useEffect(() => void (document.title = `${title} · megusta`), [title]);
  const links = [...VIEWS].filter(([, view]) => !view.unlisted);
  return html`
    <header>
      <a class="brand" href="#/"><img src="console/icon.svg" alt="" width="28" height="28" />megusta</a>
      <nav>
        ${links.map(
          ([name, view]) =>
            html`<a href=${linkTo(name)} aria-current=${view.title === title ? "page" : null}>
              ${view.title}
            </a>`,
        )}
      </nav>
      ${storedKey() && html`<button class="quiet" onClick=${forgetKey}>Forget the key</button>`}
    </header>
    ${
      stale &&
      html`<div class="stale" role="status">
        <p>
          <b>The database is out of reach.</b> What you see may lack the latest changes, and nothing can be
          saved.
        </p>
        <button onClick=${reload}>Check again</button>
      </div>`
    }
    <main>
      <${Loaded} reply=${service} what="the console" steady>
        ${(data) => html`<${View} service=${data} ...${address} />`}
      <//>
    </main>
  `;
}

render(html`<${KeyGate}><${Console} /><//>`, document.body);
