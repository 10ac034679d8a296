// One explanation: a row for each part in the order they came, and under it the calls it made and the threads that
// caused it.

import { isInRange } from "./cloud.js";
import { copyButton } from "./copy.js";
import { across, attributed, button, el } from "./dom.js";
import { clamp, counted, percent, sum, ticks, time } from "./format.js";
import { state, update } from "./state.js";
import { colourOf, culpritWords, doingWords, linkWords, threadWords, transactionOf } from "./words.js";

/** @import {Child} from "./dom.js" */
/** @import {Recording} from "./recording.js" */
/** @import {Paths} from "./stacks.js" */

/** Shares of the latency from which a part has a row, and from which its causes are followed to the root. */
const LEAST_PART = 0.01;
const LEAST_TRACED = 0.15;
/** Among no more than this, a smaller part has room for its nearest cause. */
const FEW_PARTS = 4;
const DEEPEST_INDENT = 8;

/** Undoes whatever choice would hide it.
 * @param {About} about @param {Explained} request */
export function showRequest(about, request) {
  const range = isInRange(request) ? {} : { from: about.from, to: about.to };
  const requestName = state.requestName === request.name ? request.name : 0;
  update({ ...range, requestName, request, tab: "requests" });
}

/** What it was doing, the statements of its open transaction, and on demand its stack.
 * @param {Paths} paths @param {Part | Cause} occupation */
function whatItDid(paths, occupation) {
  const names = paths.of(occupation.path).map((frame) => paths.name(frame));
  const [ran, line] = [transactionOf(occupation), occupation.line && el("span", "quiet", ` (${occupation.line})`)];
  const words = [doingWords(paths, occupation), line];
  const stack = [
    ...names.map((name) => el("div", "name", name)),
    copyButton("Copy the stack", "Copy it as text, outermost frame first", () => names.join("\n")),
  ];
  const summary = attributed(el("summary", "", ...words), { title: "Show its stack" });
  return [
    names.length > 0 ? el("details", "what", summary, el("div", "stack", ...stack)) : el("div", "what", ...words),
    ran.length > 0 &&
      el("div", "what", "in its open transaction it had run", ...ran.map((statement) => el("div", "name", statement))),
  ];
}

/** @param {Recording} recording @param {Explained} request */
export function waterfall({ paths, about, payload }, request) {
  const { latency, parts } = request;
  const shown = parts.filter((part) => part === parts[0] || part.ns >= LEAST_PART * latency);
  const fraction = (/** @type {number} */ ns) => clamp(ns / latency, 0, 1);
  const bars = (/** @type {Span[]} */ spans, /** @type {string} */ classes) =>
    spans.map(([from, to]) => across(el("i", `bar ${classes}`), fraction(from), fraction(to)));
  /** Time that was shared out by samples lies somewhere in its thread's stints, or in the call that it served.
   * @param {Part} part @param {Occupation} [caller] */
  const stintsOf = (part, caller) =>
    part.exact ? [] : (caller?.spans ?? request.stints.find(({ tid }) => tid === part.tid)?.spans ?? []);
  const began = (/** @type {Part} */ part) => (part.spans[0] ?? stintsOf(part)[0] ?? [latency])[0];
  /** @param {Part | Cause} occupation @param {string} classes @param {number} depth @param {Child[]} figures
   * @param {Child[]} who @param {Child[]} marks */
  const row = (occupation, classes, depth, figures, who, marks) => {
    const words = el("div", "words", el("div", "who", ...who), ...whatItDid(paths, occupation));
    words.style.setProperty("--depth", String(Math.min(depth, DEEPEST_INDENT)));
    return el("div", `step ${classes}`, el("div", "figures", ...figures), words, el("div", "track", ...marks));
  };

  /** The arrow goes from where the cause ended up to the row that it held up.
   * @param {string} link @param {Cause} cause @param {number} depth */
  const causeRow = (link, cause, depth) => {
    const isIt = (/** @type {Explained} */ other) =>
      other.pid === cause.pid &&
      other.activity === cause.activity &&
      other.start <= request.start + latency &&
      other.start + other.latency >= request.start;
    const other = payload.requests?.explained.find((other) => other !== request && isIt(other));
    const words = culpritWords(cause);
    const who = other ? button("link", "Explain this request", () => showRequest(about, other), words) : words;
    const end = fraction(cause.spans[0]?.[1] ?? 0);
    const marks = [...bars(cause.spans, colourOf(cause)), across(el("i", "arrow"), end, end)];
    return row(cause, "cause", depth, [], [el("span", "quiet", `${link} `), who], marks);
  };

  /** @param {Part} part @param {number} depth @param {Occupation} [caller] */
  const partRow = (part, depth, caller) => {
    const figures = [el("b", "", time(part.ns)), el("span", "quiet", percent(part.ns, latency))];
    const estimate = part.samples > 0 && el("span", "quiet", ` from ${counted(part.samples, "sample")}`);
    const somewhere = bars(stintsOf(part, caller), `somewhere ${colourOf(part)}`);
    const who =
      part.command ?? caller?.server ?? (threadWords(part) || (part.server === null ? "no thread" : "a call"));
    const words = [caller && el("span", "quiet", "served by "), who, estimate];
    return row(part, caller ? "served" : "part", depth, figures, words, [
      ...somewhere,
      ...bars(part.spans, colourOf(part)),
    ]);
  };

  /** The rows under that of `effect`, for up to `hops` more steps.
   * @param {Part | Cause} effect @param {number} depth @param {number} hops @returns {HTMLElement[]} */
  const rowsUnder = (effect, depth, hops) => {
    const { cause, served } = effect;
    if (hops === 0) return [];
    if (served.length > 0) {
      return served.flatMap((part) => [partRow(part, depth, effect), ...rowsUnder(part, depth + 1, hops - 1)]);
    }
    if (!cause || cause.thread === null) return [];
    return [causeRow(linkWords(effect), cause, depth), ...rowsUnder(cause, depth + 1, hops - 1)];
  };
  const partRows = (/** @type {Part} */ part) => {
    const hops = part === parts[0] || part.ns >= LEAST_TRACED * latency ? Infinity : Number(shown.length <= FEW_PARTS);
    return [partRow(part, 0), ...rowsUnder(part, 1, hops)];
  };

  const rest = latency - sum(shown.map((part) => part.ns));
  const scale = ticks(0, latency, 5).map(({ at, label }) =>
    across(el("span", "tick", fraction(at) < 0.86 && label), fraction(at), fraction(at)),
  );
  const rows = shown.sort((a, b) => began(a) - began(b) || b.ns - a.ns).flatMap(partRows);
  return el(
    "div",
    "waterfall",
    el("div", "step scale", el("div"), el("div"), el("div", "track", ...scale)),
    ...rows,
    rest >= latency / 1e4 && el("p", "quiet", `${time(rest)} (${percent(rest, latency)}) is in smaller parts.`),
    rows.some((row) => row.querySelector(".somewhere")) &&
      el("p", "quiet", "A thin bar was not measured: its time lies somewhere along it."),
  );
}
