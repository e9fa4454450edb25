// Asks for the key if there is one, then shows the page that the address names.

import { Refusal, ask, key } from "./api.js";
import { find } from "./dom.js";
import * as recommend from "./recommend.js";
import * as search from "./search.js";
import * as versions from "./versions.js";

const keyForm = find("#key");
const pages = [...document.querySelectorAll("[data-page]")];
const say = (text) => (find("#error").textContent = text);

async function start() {
  let overview, users;
  try {
    users = await ask("users");
    overview = await ask("overview");
  } catch (error) {
    if (error.status !== 401 && error.status !== 403) throw error;
    if (key.get()) say(error.status === 401 ? "That is not the key." : error.message);
    keyForm.hidden = false;
    keyForm.elements.key.focus();
    return;
  }
  keyForm.hidden = true;
  find("nav").hidden = false;
  onhashchange = showPage;
  search.start(overview);
  await Promise.all([recommend.start(overview, users.user_ids), showPage()]);
}

async function showPage() {
  const name = (pages.find((page) => `#${page.dataset.page}` === location.hash) ?? pages[0]).dataset.page;
  for (const page of pages) page.hidden = page.dataset.page !== name;
  for (const link of find("nav").children) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  if (name === "versions") await versions.show();
}

keyForm.onsubmit = () => {
  key.set(keyForm.elements.key.value.trim());
  return start();
};
addEventListener("submit", (event) => event.preventDefault());
for (const action of ["click", "change", "submit"]) addEventListener(action, () => say(""), { capture: true });

// Every failed call ends here.
addEventListener("unhandledrejection", (event) => {
  if (event.reason.name === "AbortError") event.preventDefault();
  else say(event.reason instanceof Refusal ? event.reason.message : `No answer: ${event.reason.message}`);
});

start();
