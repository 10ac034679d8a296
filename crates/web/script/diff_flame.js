// A differential flame graph. A frame's width is its time, and its strong colour the part of that which changed.

import { el, table } from "./dom.js";
import { Flame } from "./flame.js";
import { counted } from "./format.js";
import { Search } from "./search.js";
import { Paths } from "./stacks.js";
import { derived, soon, state, update, watch } from "./state.js";
import { Tree } from "./tree.js";

/** @import {Look} from "./flame.js" */
/** @import {TreeNode} from "./tree.js" */

/** What the tree's two channels, before and after, count for in a width.
 * @type {Record<string, number[]>} */
const WIDTHS = { both: [0.5, 0.5, 0, 0], before: [1, 0, 0, 0], after: [0, 1, 0, 0] };

/** The graph that has a listed change.
 * @param {DiffPayload["changes"][0]} change */
const graphFor = ({ kind }) => (kind === "wait" ? "blocked" : kind === "function" ? "cpu" : "");

/** @param {Change} change @param {(weight: number) => string} amount */
export function changeWords({ before_ns: before, after_ns: after }, amount) {
  const [sign, size] = [after < before ? "−" : "+", Math.abs(after - before)];
  const share = `${sign}${((100 * size) / before).toFixed(0)}%`;
  const times = after >= 3 * before ? `${(after / before).toFixed(after < 9.95 * before ? 1 : 0)}×` : share;
  return size === 0 ? "0" : `${sign}${amount(size)} · ${before === 0 ? "new" : after === 0 ? "gone" : times}`;
}

/** Node n of the graph is the rows 2n and 2n + 1, which end at it.
 * @param {() => {graph: DiffGraph, tree: Tree}} shown @param {(weight: number) => string} amount
 * @param {(node: TreeNode) => Change | undefined} listed Its function's change in the list. @returns {Look} */
function diffLook(shown, amount, listed) {
  /** @param {TreeNode} node */
  const factsOf = (node) => {
    const { graph, tree } = shown();
    const index = tree.rowAt(tree.own(node).first) >> 1;
    const [before_ns, after_ns] = [tree.total(node, 0), tree.total(node, 1)];
    // A function may have changed for certain, and yet by too little under any one caller.
    const inAll = listed(node)?.verdict === (after_ns > before_ns ? "more" : "less") ? listed(node) : undefined;
    /** @type {Change} */
    const change = { before_ns, after_ns, verdict: graph.verdicts[index] ?? inAll?.verdict ?? "noise" };
    return {
      ...change,
      inAll: graph.verdicts[index] ? undefined : inAll,
      noise: graph.noise[index],
      events: graph.events[index],
    };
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
      const here = facts.noise === null ? "too few events to tell" : `${side} the noise of ±${amount(facts.noise)}`;
      const verdict = facts.inAll ? `part of ${changeWords(facts.inAll, amount)} under all its callers` : here;
      return [table([], rows), el("div", "", el("b", "", changeWords(facts, amount)), `: ${verdict}`)];
    },
    whyEmpty: () => `There is no such time ${state.width === "both" ? "on either side" : state.width}.`,
  };
}

/** @param {DiffPayload} payload @param {(weight: number) => string} amount */
export function diffFlame({ stacks, graphs, changes }, amount) {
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
  const listed = (/** @type {TreeNode} */ node) =>
    changes.find((it) => graphFor(it) === state.show && it.names[0] === paths.name(node.frame))?.change;
  const flame = new Flame(
    paths,
    diffLook(() => shown, amount, listed),
  );
  const search = new Search(flame, (marked) => {
    const rows = flame.tree.rowsWith(marked);
    return flame.tree.sumWhere(flame.tree.root, (row) => rows[row]);
  });
  /** Brings into sight the frame of that name whose time changed the most.
   * @param {DiffPayload["changes"][0]} change */
  const reveal = (change) => {
    update({ show: graphFor(change) });
    const goThere = () => {
      const { tree } = flame;
      const growth = (/** @type {TreeNode} */ node) => Math.abs(tree.total(node, 1) - tree.total(node, 0));
      const marked = Uint8Array.from(paths.frames, ({ name }) => Number(name === change.names[0]));
      const [node] = tree.nodesWith(marked).sort((a, b) => growth(b) - growth(a));
      flame.sheet.redraw();
      if (node) flame.goTo(node);
    };
    soon(goThere);
  };
  watch(["show", "inverted", "width", "zoom", "search"], () => {
    shown = chosen();
    shown.tree.weigh(shown.weights, WIDTHS[state.width]);
    flame.show(shown.tree);
    search.refresh();
  });
  return { flame, search, reveal };
}
