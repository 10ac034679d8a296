// The line between the timeline and the panels: what is chosen, and what its time adds up to.

import { button, el, fill } from "./dom.js";
import { counted, instant, percent, sum } from "./format.js";
import { state, update, watch } from "./state.js";
import { DOINGS, IDLE, RUNNING, swatch } from "./theme.js";

/** @import {Recording} from "./recording.js" */

/** A chip for each choice, which undoes it.
 * @param {Recording} recording */
export function chips({ about, lanes, paths }) {
  const element = el("div", "chips");
  const chip = (/** @type {string} */ words, /** @type {Partial<typeof state>} */ undo) =>
    button("chip", "Undo this choice (0 undoes all)", () => update(undo), words);
  watch(["from", "to", "threads", "requestName"], () => {
    const { from, to, threads, requestName } = state;
    const range = `${instant(from, (to - from) / 100)} to ${instant(to, (to - from) / 100)}`;
    const who = threads.length === 1 ? lanes[threads[0]].thread : null;
    const all = [
      (from > about.from || to < about.to) && chip(range, { from: about.from, to: about.to }),
      threads.length > 0 && chip(who ? `${who.name} (${who.tid})` : counted(threads.length, "thread"), { threads: [] }),
      requestName > 0 && chip(paths.name(requestName), { requestName: 0 }),
    ];
    const hint = about.has_timeline && el("span", "quiet", "Drag across the timeline to choose a range");
    fill(element, ...(all.some(Boolean) ? all : [hint]));
  });
  return element;
}

/** It is the legend too.
 * @param {Recording} recording */
export function totals(recording) {
  const element = el("div", "totals");
  watch(["from", "to", "threads", "requestName"], () => {
    const times = new Float64Array(DOINGS.length);
    const [weights, { doings }] = [recording.weights(), recording];
    for (let row = 0; row < weights.length; row++) times[doings[row]] += weights[row];
    const busy = sum([...times]) - times[IDLE];
    const total = (/** @type {(typeof DOINGS)[0]} */ { id, label }, /** @type {number} */ doing) => {
      const share = doing !== IDLE && recording.about.has_waits && el("span", "quiet", percent(times[doing], busy));
      return el(
        "span",
        `total ${id}-total`,
        swatch(id),
        !recording.about.unit && label,
        el("b", "", recording.amount(times[doing])),
        share,
      );
    };
    fill(element, ...DOINGS.filter((_, doing) => doing === RUNNING || recording.about.has_waits).map(total));
  });
  return element;
}
