// A differential flame graph. A frame's width is its time, and its strong colour the part of that which changed.

import { el, table } from "./dom.js";
import { Flame } from "./flame.js";
import { counted } from "./format.js";
import { Search } from "./search.js";
import { Paths } from "./stacks.js";
import { derived, state, watch } from "./state.js";
import { Tree } from "./tree.js";

/** @import {Look} from "./flame.js" */
/** @import {TreeNode} from "./tree.js" */

/** What the tree's two channels, before and after, count for in a width.
 * @type {Record<string, number[]>} */
const WIDTHS = { both: [0.5, 0.5, 0, 0], before: [1, 0, 0, 0], after: [0, 1, 0, 0] };

/** @param {Change} change @param {(weight: number) => string} amount */
export function changeWords({ before_ns: before, after_ns: after }, amount) {
  const [sign, size] = [after < before ? "−" : "+", Math.abs(after - before)];
  const share = `${sign}${((100 * size) / before).toFixed(0)}%`;
  const times = after >= 3 * before ? `${(after / before).toFixed(after < 9.95 * before ? 1 : 0)}×` : share;
  return size === 0 ? "0" : `${sign}${amount(size)} · ${before === 0 ? "new" : after === 0 ? "gone" : times}`;
}

/** Node n of the graph is the rows 2n and 2n + 1, which end at it.
 * @param {() => {graph: DiffGraph, tree: Tree}} shown @param {(weight: number) => string} amount @returns {Look} */
function diffLook(shown, amount) {
  /** @param {TreeNode} node */
  const factsOf = (node) => {
    const { graph, tree } = shown();
    const index = tree.rowAt(tree.own(node).first) >> 1;
    const [before_ns, after_ns] = [tree.total(node, 0), tree.total(node, 1)];
    /** @type {Change} */
    const change = { before_ns, after_ns, verdict: graph.verdicts[index] ?? "noise" };
    return { ...change, noise: graph.noise[index], events: graph.events[index] };
  };
  return {
    bands(node) {
      const { before_ns: before, after_ns: after, verdict } = factsOf(node);
      if (verdict === "noise") return [["idle-tint", 1]];
      const changed = Math.abs(after - before) / Math.max(before, after);
      return [
        [`${verdict}-tint`, 1 - changed],
        [verdict, changed],
      ];
    },
    rank: () => 0,
    figure: (node) => (factsOf(node).verdict === "noise" ? "" : changeWords(factsOf(node), amount)),
    details(node) {
      const facts = factsOf(node);
      const [before, after] = facts.events.map((events) => counted(events, "event"));
      const rows = [
        ["Before", amount(facts.before_ns), before],
        ["After", amount(facts.after_ns), after],
      ];
      const side = facts.verdict === "noise" ? "within" : "beyond";
      const verdict = facts.noise === null ? "too few events to tell" : `${side} the noise of ±${amount(facts.noise)}`;
      return [table([], rows), el("div", "", el("b", "", changeWords(facts, amount)), `: ${verdict}`)];
    },
    whyEmpty: () => `There is no such time ${state.width === "both" ? "on either side" : state.width}.`,
  };
}

/** @param {DiffPayload} payload @param {(weight: number) => string} amount */
export function diffFlame({ stacks, graphs }, amount) {
  const paths = new Paths(stacks);
  const root = paths.add("all", "group");
  const chosen = derived(["show", "inverted"], () => {
    const graph = graphs.find(({ show, inverted }) => show === state.show && inverted === state.inverted) ?? graphs[0];
    // In sixteenths, sums are exact, and nothing is left where there should be 0.
    const weights = graph.own.flat().map((weight) => Math.ceil(16 * weight) / 16);
    const stackOf = (/** @type {number} */ row) => ({ channel: row & 1, frames: paths.of(graph.paths[row >> 1]) });
    return { graph, weights, tree: new Tree([...weights.keys()], stackOf, root) };
  });
  let shown = chosen();
  const flame = new Flame(
    paths,
    diffLook(() => shown, amount),
  );
  const search = new Search(flame);
  watch(["show", "inverted", "width"], () => {
    shown = chosen();
    shown.tree.weigh(shown.weights, WIDTHS[state.width]);
    flame.show(shown.tree);
    search.refresh();
  });
  return { flame, search };
}
