// What the reader has chosen, and who draws again when it changes.

import { hideTooltip } from "./dom.js";

export const state = {
  /** The range of time that everything shows. */
  from: 0,
  to: 1,
  /** Indices of lanes; none means all. */
  threads: /** @type {number[]} */ ([]),
  /** The frame of a request's name; 0 means any. */
  requestName: 0,
  request: /** @type {Explained | null} */ (null),
  percentile: 99,
  sort: "count",
  nameSearch: "",
  tab: "flame",
  /** The frames from the root to the one that fills the flame graph. */
  zoom: /** @type {number[]} */ ([]),
  search: "",
  show: "all",
  idle: false,
  inverted: false,
  wakers: false,
  frames: "all",
  group: "none",
  /** Which side of a comparison gives frames their widths. */
  width: "both",
  dark: false,
};

/** @typedef {keyof typeof state} Key */

/** They choose what there is to see. A zoom that was made before one of them changed might hide it.
 * @type {Key[]} */
const SELECTION = ["from", "to", "threads", "requestName"];

/** @type {{keys: Key[], act: () => void}[]} */
const watchers = [];
/** @type {Set<() => void>} */
const due = new Set();

/** Runs `act` before the next frame is painted, once however often it is asked for.
 * @param {() => void} act */
export function soon(act) {
  if (due.size === 0) requestAnimationFrame(runDue);
  due.add(act);
}

function runDue() {
  for (const act of due) {
    try {
      act();
    } catch (error) {
      reportError(error);
    }
    due.delete(act);
  }
}

/** @param {Key[]} keys @param {() => void} act */
export function watch(keys, act) {
  watchers.push({ keys, act });
  soon(act);
}

/** @param {Partial<typeof state>} changes */
export function update(changes) {
  const changed = /** @type {Key[]} */ (Object.keys(changes)).filter((key) => changes[key] !== state[key]);
  Object.assign(state, changes);
  if (!changes.zoom && changed.some((key) => SELECTION.includes(key))) update({ zoom: [] });
  if (changed.length > 0) hideTooltip();
  for (const { keys, act } of watchers) if (keys.some((key) => changed.includes(key))) soon(act);
}

/** A value that is worked out again only if one of `keys` has changed since it was last asked for.
 * @template T
 * @param {Key[]} keys @param {() => T} compute @returns {() => T} */
export function derived(keys, compute) {
  /** @type {{inputs: unknown[], value: T} | undefined} */
  let last;
  return () => {
    if (!last || keys.some((key, index) => state[key] !== last?.inputs[index])) {
      last = { inputs: keys.map((key) => state[key]), value: compute() };
    }
    return last.value;
  };
}
