// The model's versions, each with what training recorded and a link to its report.

import { ask } from "./api.js";
import { element, find, fromTemplate } from "./dom.js";

const LONGEST_FIGURE = 24;

export async function show() {
  find("#version-list").replaceChildren(...(await ask("versions")).items.map(row));
}

function row({ name, state, created, has_report, facts }) {
  const made = fromTemplate("version");
  made.classList.toggle("current", state === "current");
  find("h3", made).textContent = name;
  find(".state", made).textContent = state;
  find("time", made).textContent = created ? new Date(created).toLocaleString() : "";
  Object.assign(find("a", made), {
    href: `console/report.html?${new URLSearchParams({ version: name })}`,
    ariaLabel: `Report on ${name}`,
    hidden: !has_report,
  });
  find("dl", made).append(
    ...plain(facts).map(([label, text]) => {
      const className = text.length > LONGEST_FIGURE ? "sentence" : "";
      return element("div", { className }, element("dt", {}, label), element("dd", {}, text));
    }),
  );
  return made;
}

/** Nested facts as pairs of a label and a text. */
function plain(facts) {
  return Object.entries(facts).flatMap(([name, value]) => {
    if (value === null) return [];
    if (typeof value === "object" && !Array.isArray(value)) return plain(value);
    return [[name.replaceAll("_", " "), value.toLocaleString()]];
  });
}
