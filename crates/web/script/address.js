// The reader's choices, kept in the page's address so that a reload, a copied link and Back all work.

import { state, update, watch } from "./state.js";

/** @import {Key} from "./state.js" */
/** @import {Paths} from "./stacks.js" */

/** How one part of the state is spelled. `read` gives `undefined` for what this page does not have.
 * @typedef {{name?: string, write: (value: any) => string[], read: (texts: string[]) => unknown}} Spelling */
/** @typedef {Partial<Record<Key, Spelling>>} Spellings */

/** A change of one of these is a step that Back undoes.
 * @type {Key[]} */
const STEPS = ["tab", "request", "from", "to", "threads", "requestName", "zoom"];
/** Changes of the range that follow each other within so many milliseconds are one drag. */
const SAME_DRAG = 500;

/** @param {(string | number | boolean)[]} values @returns {Spelling} */
export const oneOf = (...values) => ({
  write: (value) => [String(value)],
  read: ([text]) => values.find((value) => String(value) === text),
});

/** Frames go by name, so that a link outlasts making the page again.
 * @param {Paths} paths @returns {Spellings} */
export function flameSpellings(paths) {
  return {
    inverted: oneOf(true, false),
    search: { write: (text) => [text], read: ([text]) => text },
    zoom: {
      write: (frames) => frames.map((/** @type {number} */ frame) => paths.name(frame)),
      read: (names) => names.map((name) => paths.named(name)).filter((frame) => frame > 0),
    },
  };
}

/** Call it once the state has its defaults, which an address leaves out.
 * @param {Spellings} spellings */
export function keepInAddress(spellings) {
  const parts = /** @type {[Key, Spelling][]} */ (Object.entries(spellings));
  const defaults = { ...state };
  const spelled = (/** @type {typeof state} */ choices) => parts.map(([key, { write }]) => write(choices[key]));
  const changed = (/** @type {string[][]} */ now, /** @type {string[][]} */ before) =>
    parts.filter((_, at) => now[at].join("\n") !== before[at].join("\n"));
  /** What the address has, or `null` just after it has been read. */
  let written = /** @type {string[][] | null} */ (null);
  let [isDue, lastDrag] = [false, -Infinity];

  const read = () => {
    const given = new URLSearchParams(location.hash.slice(1));
    const value = (/** @type {[Key, Spelling]} */ [key, { name = key, read }]) =>
      (given.has(name) ? read(given.getAll(name)) : undefined) ?? defaults[key];
    const choices = { ...defaults, ...Object.fromEntries(parts.map((part) => [part[0], value(part)])) };
    written = null;
    const range = choices.from < choices.to ? {} : { from: defaults.from, to: defaults.to };
    update({ ...choices, ...range, dark: state.dark });
    later();
  };
  const write = () => {
    const now = spelled(state);
    const steps = written ? changed(now, written).filter(([key]) => STEPS.includes(key)) : [];
    const pairs = changed(now, spelled(defaults)).flatMap(([key, { name = key, write }]) =>
      write(state[key]).map((text) => [name, text]),
    );
    const isDrag = steps.some(([key]) => key === "from" || key === "to");
    const isStep = steps.length > 0 && !(isDrag && performance.now() - lastDrag < SAME_DRAG);
    [written, isDue, lastDrag] = [now, false, isDrag ? performance.now() : -Infinity];
    try {
      history[isStep ? "pushState" : "replaceState"](null, "", `#${new URLSearchParams(pairs)}`);
    } catch {
      // A browser refuses many changes in a short time, and the next one makes up for this.
    }
  };
  /** One change of state may lead to others before the frame is painted. */
  const later = () => {
    if (!isDue) requestAnimationFrame(() => queueMicrotask(write));
    isDue = true;
  };
  addEventListener("popstate", read);
  watch(
    parts.map(([key]) => key),
    later,
  );
  read();
}
