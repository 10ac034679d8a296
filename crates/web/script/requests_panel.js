// The chosen request's waterfall, and beside it the names and their tails.

import { hasChosenName, isInRange } from "./cloud.js";
import { choice, shortcut } from "./controls.js";
import { copyButton } from "./copy.js";
import { attributed, button, el, fill } from "./dom.js";
import { instant, time } from "./format.js";
import { namesCard } from "./names_table.js";
import { setRange } from "./range.js";
import { findRequest } from "./recording_address.js";
import { derived, soon, state, update, watch } from "./state.js";
import { tailView } from "./tail.js";
import { showRequest, waterfall } from "./waterfall.js";
import { requestTitle } from "./words.js";

/** @import {Sampled} from "./cloud.js" */
/** @import {Recording} from "./recording.js" */

/** @type {Record<string, string | undefined>} */
const OUTCOMES = { open: "never ended", abandoned: "abandoned", lost: "its end may have been lost" };

/** @param {About} about @param {Explained[]} explained */
function goToRequest(about, explained) {
  const label = "Go to a request or trace id";
  const input = attributed(el("input"), { type: "search", placeholder: `${label}  g`, "aria-label": label });
  const result = attributed(el("span", "found"), { role: "status" });
  input.addEventListener("keydown", ({ key }) => {
    const [text, request] = [input.value.trim(), key === "Enter" && findRequest(explained, input.value)];
    const flag = /[0-9a-f]{32}/i.test(text) ? "--trace" : "--activity";
    fill(result, key === "Enter" && !request && `It is not in this page. Try: dawdle explain ${flag} ${text}`);
    if (request) showRequest(about, request);
    if (request || key === "Escape") input.blur();
  });
  shortcut("g", label, () => {
    update({ tab: "requests" });
    soon(() => input.select());
  });
  return el("div", "search go-to", result, input);
}

/** @param {Recording} recording @param {Requests} requests */
function requestCard(recording, { explained }) {
  const { about, paths } = recording;
  const card = el("div", "card request");
  const candidates = derived(["from", "to", "requestName"], () =>
    explained.filter((request) => isInRange(request) && hasChosenName(request)),
  );
  const step = (/** @type {number} */ by) => () => {
    const next = state.request && candidates()[candidates().indexOf(state.request) + by];
    update({ request: next ?? state.request, tab: "requests" });
  };
  const zoom = () => {
    const { request } = state;
    if (request) setRange(about, request.start - request.latency / 10, request.start + 1.1 * request.latency);
  };
  shortcut("p", "Explain the next slower request", step(-1));
  shortcut("n", "Explain the next faster request", step(1));
  shortcut("z", "Narrow the range to the request", zoom);
  const slower = button("", "Explain the next slower request (p)", step(-1), "Slower");
  const faster = button("", "Explain the next faster request (n)", step(1), "Faster");
  const [heading, body] = [el("div", "heading"), el("div")];
  const actions = [
    el("div", "choice", slower, faster),
    el("div", "choice", button("", "Narrow the range to the request (z)", zoom, "Zoom to it")),
    copyButton("Copy", "Copy the explanation as text", () => state.request?.text ?? ""),
  ];
  watch(["from", "to", "requestName", "request"], () => {
    if (!state.request || !candidates().includes(state.request)) update({ request: candidates()[0] ?? null });
    const { request } = state;
    slower.disabled = !request || request === candidates()[0];
    faster.disabled = !request || request === candidates().at(-1);
  });
  watch(["request"], () => {
    const { request } = state;
    if (!request) {
      fill(heading, el("h2", "", "No request here can be explained"));
      return void fill(
        body,
        el("p", "quiet", "Widen the range, or make a page of just this one with --from and --to."),
      );
    }
    const { name, activity, latency, typical, start, outcome, trace } = request;
    const facts = [
      typical !== null && `typically ${time(typical)}`,
      `began at ${instant(start, 1e6)}`,
      OUTCOMES[outcome],
      trace && `trace ${trace}`,
    ];
    const title = el("h2", "", `${requestTitle(paths.name(name), activity)} took ${time(latency)}`);
    fill(heading, title, el("span", "quiet", facts.filter(Boolean).join(" · ")));
    fill(body, waterfall(recording, request));
  });
  return fill(card, goToRequest(about, explained), el("div", "card-top", heading, ...actions), body);
}

/** @param {Recording} recording @param {Requests} requests */
function tailCard({ paths }, { tails, groups }) {
  const [heading, body] = [el("div", "heading"), el("div", "tail")];
  const options = tails.map(({ percentile }) => ({
    value: percentile,
    label: `p${percentile}`,
    hint: `Take the tail from p${percentile}`,
  }));
  watch(["request", "requestName", "percentile"], () => {
    const name = state.requestName || (state.request ?? groups[0])?.name || 0;
    const ofPercentile = tails.find(({ percentile }) => percentile === state.percentile);
    const tail = ofPercentile?.groups.find((group) => group.name === name);
    fill(heading, el("h2", "", "Tail against typical"), el("span", "quiet", `${paths.name(name)}, whatever the range`));
    const group = groups.find((group) => group.name === name);
    if (group?.count === 1)
      return void fill(body, el("p", "quiet", "There is no other request of this name to compare it with."));
    const lack = group
      ? "The page has no tail for this name. `dawdle explain --tail --request NAME` gives it."
      : "No request of this name was done.";
    fill(body, ...(tail ? tailView(paths, tail, state.percentile) : [el("p", "quiet", lack)]));
  });
  return el("div", "card side", el("div", "card-top", heading, choice("percentile", "", options)), body);
}

/** @param {Recording} recording @param {Requests} requests @param {Sampled[]} cloud */
export function requestsPanel(recording, requests, cloud) {
  const right = el("div", "column", namesCard(recording, requests, cloud), tailCard(recording, requests));
  return el("section", "requests-panel", requestCard(recording, requests), right);
}
