// The names of requests with their counts and latencies, to sort, search and choose from.

import { estimateGroups } from "./cloud.js";
import { attributed, button, el, fill, table } from "./dom.js";
import { count, counted, time } from "./format.js";
import { state, update, watch } from "./state.js";

/** @import {Sampled} from "./cloud.js" */
/** @import {Recording} from "./recording.js" */

const MOST_NAMES = 200;
export const NAME_COLUMNS = ["name", "count", "p50", "p99", "max"];

/** @param {Recording} recording @param {Requests} requests @param {Sampled[]} cloud */
export function namesCard({ about, paths }, requests, cloud) {
  const body = el("div", "rows");
  const input = attributed(el("input"), { type: "search", placeholder: "Find a name", "aria-label": "Find a name" });
  input.addEventListener("input", () => update({ nameSearch: input.value }));
  const header = (/** @type {string} */ title, /** @type {number} */ at) => {
    const sort = button("sort", `Sort by ${title}`, () => update({ sort: NAME_COLUMNS[at] }), title);
    return attributed(sort, { "aria-pressed": state.sort === NAME_COLUMNS[at] });
  };
  const line = (/** @type {RequestGroup} */ { name, count: number, latencies }) => {
    const isChosen = state.requestName === name;
    const choose = () => update({ requestName: isChosen ? 0 : name });
    const label = button("link", `Show only ${paths.name(name)}`, choose, paths.name(name) || "[unnamed]");
    return [attributed(label, { "aria-pressed": isChosen }), count(number), ...latencies.map(time)];
  };
  watch(["from", "to", "requestName", "tab", "sort", "nameSearch"], () => {
    if (state.tab !== "requests") return;
    input.value = state.nameSearch;
    const isWhole = state.from === about.from && state.to === about.to;
    const [column, query] = [NAME_COLUMNS.indexOf(state.sort), state.nameSearch.trim().toLowerCase()];
    const figure = (/** @type {RequestGroup} */ group) => [0, group.count, ...group.latencies][column];
    const groups = (isWhole ? requests.groups : estimateGroups(cloud, requests.explained))
      .filter(({ name }) => paths.name(name).toLowerCase().includes(query))
      .sort((a, b) => figure(b) - figure(a) || paths.name(a.name).localeCompare(paths.name(b.name)));
    const notes = [
      groups.length === 0 && "No request here has such a name.",
      groups.length > MOST_NAMES && `And ${counted(groups.length - MOST_NAMES, "more name")}.`,
      (!isWhole || requests.is_estimate) &&
        "For part of a recording, these are estimates from a sample of the requests.",
      requests.has_unseen && "Requests were not watched for part of the time, so there were more than these.",
    ];
    const titles = ["Name", requests.has_unseen ? "Seen" : "Count", "p50", "p99", "Max"].map(header);
    const focused = /** @type {(Element | null)[]} */ ([...body.querySelectorAll("button")]).indexOf(
      document.activeElement,
    );
    fill(body, table(titles, groups.slice(0, MOST_NAMES).map(line)), ...notes.map((it) => it && el("p", "quiet", it)));
    body.querySelectorAll("button")[focused]?.focus();
  });
  return el("div", "card names", el("div", "search", input), body);
}
