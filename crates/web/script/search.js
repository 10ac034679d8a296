// Finding frames in a flame graph.

import { shortcut } from "./controls.js";
import { attributed, el, fill } from "./dom.js";
import { percent } from "./format.js";
import { soon, update } from "./state.js";

/** @import {Flame} from "./flame.js" */
/** @import {Tree, TreeNode} from "./tree.js" */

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
  /** @type {{query: string, tree: Tree, rows: Uint8Array} | null} */
  #last = null;

  /** @param {Flame} flame */
  constructor(flame) {
    this.flame = flame;
    this.input = attributed(el("input"), { type: "search", placeholder: "Search  /", "aria-label": "Search frames" });
    this.input.spellcheck = false;
    this.result = attributed(el("span", "found"), { role: "status" });
    this.element = el("div", "search", this.result, this.input);
    this.input.addEventListener("input", () => this.refresh());
    this.input.addEventListener("keydown", (event) => this.#press(event));
    shortcut("/", "Search for part of a name, or for a /pattern/", () => {
      update({ tab: "flame" });
      soon(() => this.input.select());
    });
  }

  /** @param {string} query */
  find(query) {
    this.input.value = query;
    this.refresh();
  }

  /** To be called whenever the flame graph's tree or weights have changed. */
  refresh() {
    const { flame } = this;
    const [{ tree }, query] = [flame, this.input.value.trim()];
    const matches = query ? matcher(query) : null;
    if (query !== this.#last?.query || tree !== this.#last.tree) {
      flame.marked = matches && Uint8Array.from(flame.paths.frames, (frame) => Number(matches(frame.name)));
      this.#last = { query, tree, rows: flame.marked ? tree.rowsWith(flame.marked) : new Uint8Array() };
    }
    const { rows } = this.#last;
    const found = matches ? tree.sumWhere(tree.root, (row) => rows[row]) : 0;
    const words = found > 0 ? `${percent(found, tree.sum(tree.root))} matches` : "no match";
    fill(this.result, query && (matches ? words : "not a valid pattern"));
    soon(flame.sheet.redraw);
  }

  /** The outermost, the widest first. */
  #matchingNodes() {
    const [{ tree, marked }, rows] = [this.flame, this.#last?.rows];
    const [found, pending] = [/** @type {TreeNode[]} */ ([]), [tree.root]];
    for (let node = pending.pop(); node && marked && rows; node = pending.pop()) {
      for (const child of tree.children(node)) {
        if (tree.sumWhere(child, (row) => rows[row]) > 0) (marked[child.frame] ? found : pending).push(child);
      }
    }
    return found.sort((a, b) => tree.sum(b) - tree.sum(a));
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const { flame } = this;
    if (event.key === "Escape") {
      this.find("");
      flame.sheet.element.focus();
    } else if (event.key === "Enter") {
      const nodes = this.#matchingNodes();
      const at = flame.current ? nodes.indexOf(flame.current) : -1;
      const next = nodes.at((event.shiftKey ? Math.max(at, 0) - 1 : at + 1) % nodes.length);
      if (next) flame.goTo(next);
    }
  }
}
