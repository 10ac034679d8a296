// The chosen request's waterfall, and beside it the names and their tails.

import { estimateGroups, hasChosenName, isInRange } from "./cloud.js";
import { choice, shortcut } from "./controls.js";
import { attributed, button, el, fill, table } from "./dom.js";
import { count, counted, instant, time } from "./format.js";
import { setRange } from "./range.js";
import { derived, state, update, watch } from "./state.js";
import { tailView } from "./tail.js";
import { waterfall } from "./waterfall.js";
import { requestTitle } from "./words.js";

/** @import {Sampled} from "./cloud.js" */
/** @import {Recording} from "./recording.js" */

const MOST_NAMES = 200;
/** @type {Record<string, string | undefined>} */
const OUTCOMES = { open: "never ended", abandoned: "abandoned", lost: "its end may have been lost" };

/** @param {Recording} recording @param {Requests} requests */
function requestCard({ about, paths }, { explained }) {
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
    const { name, activity, latency, typical, start, outcome } = request;
    const facts = [
      typical !== null && `typically ${time(typical)}`,
      `began at ${instant(start, 1e6)}`,
      OUTCOMES[outcome],
    ];
    const title = el("h2", "", `${requestTitle(paths.name(name), activity)} took ${time(latency)}`);
    fill(heading, title, el("span", "quiet", facts.filter(Boolean).join(" · ")));
    fill(body, waterfall(paths, request, explained));
  });
  return fill(card, el("div", "card-top", heading, ...actions), body);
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
    const lack = groups.some((group) => group.name === name)
      ? "The page has no tail for this name. `dawdle explain --tail --request NAME` gives it."
      : "No request of this name was done.";
    fill(body, ...(tail ? tailView(paths, tail, state.percentile) : [el("p", "quiet", lack)]));
  });
  return el("div", "card side", el("div", "card-top", heading, choice("percentile", "", options)), body);
}

/** @param {Recording} recording @param {Requests} requests @param {Sampled[]} cloud */
function namesCard({ about, paths }, requests, cloud) {
  const card = el("div", "card names");
  watch(["from", "to", "requestName", "tab"], () => {
    if (state.tab !== "requests") return;
    const isWhole = state.from === about.from && state.to === about.to;
    const groups = isWhole ? requests.groups : estimateGroups(cloud);
    const line = (/** @type {RequestGroup} */ { name, count: number, latencies }) => {
      const isChosen = state.requestName === name;
      const choose = () => update({ requestName: isChosen ? 0 : name });
      const label = button("link", `Show only ${paths.name(name)}`, choose, paths.name(name) || "[unnamed]");
      return [attributed(label, { "aria-pressed": isChosen }), count(number), ...latencies.map(time)];
    };
    const more = groups.length > MOST_NAMES && `And ${counted(groups.length - MOST_NAMES, "rarer name")}.`;
    const doubt =
      (!isWhole || requests.is_estimate) &&
      "For part of a recording, these are estimates from a sample of the requests.";
    const unseen = requests.has_unseen && "The probes were out for part of the time, so there were more than these.";
    const notes = [more, doubt, unseen].map((note) => note && el("p", "quiet", note));
    const titles = ["Name", requests.has_unseen ? "Seen" : "Count", "p50", "p99", "Max"];
    fill(card, table(titles, groups.slice(0, MOST_NAMES).map(line)), ...notes);
  });
  return card;
}

/** @param {Recording} recording @param {Requests} requests @param {Sampled[]} cloud */
export function requestsPanel(recording, requests, cloud) {
  const left = el("div", "column", requestCard(recording, requests), namesCard(recording, requests, cloud));
  return el("section", "requests-panel", left, tailCard(recording, requests));
}
