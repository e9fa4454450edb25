import { send } from "./api.js";

const version = new URLSearchParams(location.search).get("version");
try {
  const reply = await send(`versions/${encodeURIComponent(version)}/report`);
  document.querySelector("iframe").srcdoc = await reply.text();
} catch (error) {
  document.body.textContent = error.message;
}
