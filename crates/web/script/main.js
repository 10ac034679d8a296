// Unpacks the page's data, and shows it.

import { diffPage } from "./diff_page.js";
import { el, fill } from "./dom.js";
import { recordingPage } from "./recording_page.js";

/** @returns {Promise<Payload>} */
function readPayload() {
  const text = atob(document.getElementById("payload")?.textContent ?? "");
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

try {
  const payload = await readPayload();
  fill(document.body, ...(payload.page === "diff" ? diffPage(payload) : recordingPage(payload)));
} catch (error) {
  const advice = "If the file was cut short or changed on its way here, make it again with `dawdle view`.";
  fill(document.body, el("p", "placeholder", `This page cannot be shown: ${error}. ${advice}`));
  reportError(error);
}
