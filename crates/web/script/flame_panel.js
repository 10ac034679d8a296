// The wall-clock flame graph of a recording, and its switches.

import { choice, toggle } from "./controls.js";
import { el, table } from "./dom.js";
import { Flame } from "./flame.js";
import { percent } from "./format.js";
import { Search } from "./search.js";
import { derived, state, watch } from "./state.js";
import { BLOCKED, DOINGS, IDLE, QUEUED, RUNNING, swatch } from "./theme.js";
import { Tree } from "./tree.js";

/** @import {Recording} from "./recording.js" */
/** @import {Look} from "./flame.js" */
/** @import {TreeNode} from "./tree.js" */

/** With stacks deeper than this on average, the first screen would show only a runtime's plumbing. */
const DEEP = 40;
const MOST_WAKERS = 4;

/** @param {number} doing */
const isShown = (doing) =>
  doing === RUNNING ? state.show !== "waits" : state.show !== "cpu" && (doing !== IDLE || state.idle);

/** @param {Recording} recording @param {number} row @param {number} queuedFrame */
function framesOfRow({ sites, paths, doings }, row, queuedFrame) {
  const site = row >> 1;
  const framesOf = (/** @type {number} */ path) => paths.of(state.frames === "key" ? paths.key(path) : path);
  // A kernel thread has no other frames, and keeps them all.
  const isKernelThread = sites.user[site] === 0;
  const kernel = isKernelThread
    ? paths.of(sites.kernel[site])
    : state.frames === "user"
      ? []
      : framesOf(sites.kernel[site]);
  const ending =
    doings[row] === RUNNING ? [] : [doings[row] === QUEUED ? sites.quota[site] || queuedFrame : sites.wait[site]];
  const own = framesOf(sites.user[site]).concat(kernel, ending);
  const hasWaker = state.wakers && doings[row] >= BLOCKED && sites.waker[site] > 0;
  const waker = hasWaker
    ? [...framesOf(sites.waker_path[site]).map((frame) => paths.waking(frame)), sites.waker[site]].reverse()
    : [];
  const group = state.group === "none" ? [] : [(state.group === "thread" ? sites.family : sites.request)[site]];
  return state.inverted ? group.concat(waker, own.reverse()) : group.concat(own, waker);
}

/** The time of the rows with a marked frame in their own whole stack. So a function has one share, whatever is drawn.
 * @param {Recording} recording @param {Tree} tree @param {ArrayLike<number>} marked @param {number} queuedFrame */
function widthWith({ sites, paths, doings }, tree, marked, queuedFrame) {
  const { backs, leaves } = paths.stacks;
  const inPath = new Uint8Array(leaves.length);
  for (let path = 1; path < leaves.length; path++) inPath[path] = marked[leaves[path]] | inPath[path - backs[path]];
  const isIn = (/** @type {number} */ path) => inPath[path] || inPath[paths.key(path)];
  return tree.sumWhere(tree.root, (row) => {
    const site = row >> 1;
    const ending = doings[row] === QUEUED ? sites.quota[site] || queuedFrame : sites.wait[site];
    const waker = state.wakers && doings[row] >= BLOCKED ? sites.waker[site] : 0;
    const group = state.group === "none" ? 0 : (state.group === "thread" ? sites.family : sites.request)[site];
    return isIn(sites.user[site]) || isIn(sites.kernel[site]) || [ending, waker, group].some((it) => it && marked[it]);
  });
}

/** The threads that ended the most of a node's waits.
 * @param {Recording} recording @param {Tree} tree @param {TreeNode} node */
function wakersOf({ sites, weights }, tree, { first, end }) {
  /** @type {Map<number, number>} */
  const totals = new Map();
  for (let place = first; place < end; place++) {
    const [thread, weight] = [sites.waker_thread[tree.rowAt(place) >> 1], weights()[tree.rowAt(place)]];
    if (thread > 0 && weight > 0) totals.set(thread, (totals.get(thread) ?? 0) + weight);
  }
  return [...totals].sort((a, b) => b[1] - a[1]).slice(0, MOST_WAKERS);
}

/** The tree's channels are `DOINGS`.
 * @param {Recording} recording @param {() => Tree} tree @returns {Look} */
function wallClockLook(recording, tree) {
  const { amount, sites, weights, paths } = recording;
  const share = (/** @type {TreeNode} */ node, /** @type {number} */ doing) =>
    tree().part(node, doing) / tree().sum(node);
  return {
    bands: (node) => DOINGS.map(({ id }, doing) => [`${id}-tint`, share(node, doing)]),
    // So that callees lie under their own colour in the caller.
    rank: (node) => Math.round(2 * (share(node, QUEUED) + 2 * share(node, BLOCKED) + 3 * share(node, IDLE))),
    figure: (node) => `${amount(tree().sum(node))} · ${percent(tree().sum(node), tree().sum(tree().root))}`,
    details(node) {
      const [total, all] = [tree().sum(node), tree().sum(tree().root)];
      const line = (/** @type {Node | string} */ label, /** @type {number} */ weight) =>
        weight > 0 ? [[label, amount(weight), percent(weight, all)]] : [];
      const doings = DOINGS.flatMap(({ id, label }, doing) =>
        line(el("span", "", swatch(id), label), tree().part(node, doing)),
      );
      const own = state.inverted ? [] : line("Not in a callee", tree().sum(tree().own(node)));
      const inferred = tree().sumWhere(node, (row) => sites.inferred[row >> 1]);
      const doubt = `${percent(inferred, total)} of it has a caller that was inferred, and not read from a table`;
      const { kind } = paths.frames[node.frame];
      const wakers = kind === "waker" ? wakersOf(recording, tree(), node) : [];
      const isIt = Uint8Array.from(paths.frames.keys(), (frame) => Number(frame === node.frame));
      const everywhere = kind === "user" || kind === "kernel" ? widthWith(recording, tree(), isIt, 0) : 0;
      const more = [
        ...(everywhere > 1.01 * total ? line("With its other callers", everywhere) : []),
        ...wakers.flatMap(([thread, weight]) => line(`By ${paths.name(thread)}`, weight)),
      ];
      return [
        table([], [...line("In all", total), ...doings, ...own, ...more]),
        inferred > 0 && el("div", "quiet", doubt),
      ];
    },
    whyEmpty: () =>
      weights().some((weight) => weight > 0)
        ? "All that was recorded here is switched off above: try Wall clock, and Idle."
        : "Nothing was recorded here.",
  };
}

/** @param {Recording} recording */
function switches({ about, payload }) {
  const lack = !about.has_waits && "This recording has no waits";
  const noWakers = lack || (about.lacks_wakers && "This recording does not say who ended its waits");
  return [
    choice("show", "", [
      { value: "all", label: "Wall clock", hint: "Show running and waiting", press: "a", lack },
      { value: "cpu", label: "CPU only", hint: "Show only running", press: "c" },
      { value: "waits", label: "Waits only", hint: "Show only waiting", press: "w", lack },
    ]),
    toggle("idle", { label: "Idle", hint: "Show waits for work too", press: "d", lack }),
    toggle("inverted", { label: "Inverted", hint: "Start from the innermost frames", press: "i" }),
    toggle("wakers", { label: "Wakers", hint: "Show who ended each wait", press: "k", lack: noWakers }),
    choice("frames", "Frames", [
      { value: "key", label: "Key", hint: "The program's own frames, and what they called", press: "o" },
      { value: "user", label: "User", hint: "Every user frame", press: "u" },
      { value: "all", label: "All", hint: "Every frame, the kernel's too", press: "e" },
    ]),
    choice("group", "Group", [
      { value: "none", label: "None", hint: "Merge all threads" },
      { value: "thread", label: "Thread", hint: "Start with the thread's name" },
      {
        value: "request",
        label: "Request",
        hint: "Start with the request's name",
        lack: !payload.requests && payload.about.has_timeline && "This recording has no requests",
      },
    ]),
  ];
}

/** Sets the switches to what makes the best first sight of this recording.
 * @param {Recording} recording */
function chooseDefaults(recording) {
  const { sites, paths, doings, about } = recording;
  let [busy, depths] = [0, 0];
  const families = new Set();
  recording.weights().forEach((weight, row) => {
    if (weight === 0 || doings[row] === IDLE) return;
    busy += weight;
    depths += weight * paths.of(sites.user[row >> 1]).length;
    families.add(sites.family[row >> 1]);
  });
  state.show = about.has_waits ? "all" : "cpu";
  state.idle = busy === 0 && about.has_waits;
  state.frames = depths > DEEP * busy ? "key" : "all";
  state.group = families.size > 1 ? "thread" : "none";
}

/** @param {Recording} recording */
export function flamePanel(recording) {
  const { paths, doings } = recording;
  const weights = recording.weights();
  const usedRows = [...weights.keys()].filter((row) => weights[row] > 0);
  chooseDefaults(recording);
  const [root, queued] = [paths.add("all", "group"), paths.add("[waiting for a CPU]", "wait")];
  const tree = derived(["inverted", "wakers", "frames", "group"], () => {
    const stackOf = (/** @type {number} */ row) => ({
      channel: doings[row],
      frames: framesOfRow(recording, row, queued),
    });
    return new Tree(usedRows, stackOf, root);
  });
  /** @type {Flame} */
  const flame = new Flame(
    paths,
    wallClockLook(recording, () => flame.tree),
  );
  const search = new Search(flame, (marked) => widthWith(recording, flame.tree, marked, queued));
  watch(
    [
      "from",
      "to",
      "threads",
      "requestName",
      "show",
      "idle",
      "inverted",
      "wakers",
      "frames",
      "group",
      "tab",
      "zoom",
      "search",
    ],
    () => {
      if (state.tab !== "flame") return;
      tree().weigh(
        recording.weights(),
        DOINGS.map((_, doing) => Number(isShown(doing))),
      );
      flame.show(tree());
      search.refresh();
    },
  );
  const toolbar = el("div", "toolbar", ...switches(recording), search.element);
  return el("section", "flame-panel", toolbar, flame.sheet.element, flame.status);
}
