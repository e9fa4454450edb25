// Shows a version's report. A link cannot carry the key, so this page fetches the report and becomes it.

import { send } from "./api.js";
import { html, render } from "./html.js";
import { KeyGate } from "./parts/key.js";
import { Loaded, useReply } from "./parts/loading.js";

const version = new URLSearchParams(location.search).get("version") ?? "";

// Unlike a frame, a whole document prints whole. DOMParser marks any script in it as never to be run.
async function showReport(signal) {
  const text = await (await send(`versions/${encodeURIComponent(version)}/report`, { signal })).text();
  document.documentElement.replaceWith(new DOMParser().parseFromString(text, "text/html").documentElement);
}

function Report() {
  return html`<main>
    <p><a href="../#/versions">All versions</a></p>
    <${Loaded} reply=${useReply(["report"], showReport)} what="the report">${() => null}<//>
  </main>`;
}

render(html`<${KeyGate}><${Report} /><//>`, document.body);
