// Finding frames in a flame graph.

import { shortcut } from "./controls.js";
import { attributed, el, fill } from "./dom.js";
import { percent } from "./format.js";
import { soon, state, update } from "./state.js";

/** @import {Flame} from "./flame.js" */

/** Part of a name, or `/a pattern/`, in any letter case. `null` for a pattern that is not valid.
 * @param {string} query @returns {((name: string) => boolean) | null} */
function matcher(query) {
  const [, source] = /^\/(.+)\/$/.exec(query) ?? [];
  if (!source) return (name) => name.toLowerCase().includes(query.toLowerCase());
  try {
    const pattern = new RegExp(source, "i");
    return (name) => pattern.test(name);
  } catch {
    return null;
  }
}

export class Search {
  #query = "";

  /** @param {Flame} flame
   * @param {(marked: Uint8Array) => number} widthOf That of the stacks with a marked frame, whichever frames are drawn. */
  constructor(flame, widthOf) {
    this.widthOf = widthOf;
    this.flame = flame;
    this.input = attributed(el("input"), { type: "search", placeholder: "Search  /", "aria-label": "Search frames" });
    this.input.spellcheck = false;
    this.result = attributed(el("span", "found"), { role: "status" });
    this.element = el("div", "search", this.result, this.input);
    this.input.addEventListener("input", () => update({ search: this.input.value }));
    this.input.addEventListener("keydown", (event) => this.#press(event));
    shortcut("/", "Search for part of a name, or for a /pattern/", () => {
      update({ tab: "flame" });
      soon(() => this.input.select());
    });
  }

  /** To be called whenever the search, or the flame graph's tree or weights, have changed. */
  refresh() {
    const { flame } = this;
    const [{ tree, paths }, query] = [flame, state.search.trim()];
    const matches = query ? matcher(query) : null;
    this.input.value = state.search;
    if (query !== this.#query) {
      const isFound = (/** @type {Frame} */ { name, kind }, /** @type {number} */ frame) =>
        Number(kind !== "waking" && (matches?.(name) || matches?.(paths.short(frame))));
      [this.#query, flame.marked] = [query, matches && Uint8Array.from(paths.frames, isFound)];
    }
    const { marked } = flame;
    const [found, rows] = marked ? [this.widthOf(marked), tree.rowsWith(marked)] : [0, null];
    const isHidden = rows && tree.sumWhere(tree.root, (row) => rows[row]) < 0.99 * found;
    const share = `${percent(found, tree.sum(tree.root))} matches${isHidden ? ", some in frames that are hidden" : ""}`;
    fill(this.result, query && (!matches ? "not a valid pattern" : found > 0 ? share : "no match"));
    soon(flame.sheet.redraw);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const { flame } = this;
    if (event.key === "Escape") {
      update({ search: "" });
      flame.sheet.element.focus();
    } else if (event.key === "Enter") {
      const nodes = flame.marked ? flame.tree.nodesWith(flame.marked) : [];
      const at = flame.current ? nodes.indexOf(flame.current) : -1;
      const next = nodes.at((event.shiftKey ? Math.max(at, 0) - 1 : at + 1) % nodes.length);
      if (next) flame.goTo(next);
    }
  }
}
