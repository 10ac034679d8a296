// One request's explanation: a row for each part in the order they came, and under it the threads that caused it.

import { across, button, el, withTooltip } from "./dom.js";
import { clamp, counted, percent, sum, ticks, time } from "./format.js";
import { update } from "./state.js";
import { causeChain, colourOf, culpritWords, doingWords, threadWords } from "./words.js";

/** @import {Child} from "./dom.js" */
/** @import {Paths} from "./stacks.js" */

/** Shares of the latency from which a part has a row, and from which its causes are followed to the root. */
const LEAST_PART = 0.01;
const LEAST_TRACED = 0.15;
/** Among no more than this, a smaller part has room for its nearest cause. */
const FEW_PARTS = 4;

/** @param {Paths} paths @param {Part | Cause} occupation */
function describeOccupation(paths, occupation) {
  const frames = paths.of(occupation.path).slice(-16);
  const lines = frames.map((frame) => el("div", "name", paths.name(frame)));
  const ran = "transaction" in occupation ? occupation.transaction : [];
  const history = ran.length > 0 ? ["In its open transaction it had run:", ...ran] : [];
  const heading = [threadWords(occupation), doingWords(paths, { ...occupation, gist: 0 })];
  return [
    el("b", "", heading.filter(Boolean).join(": ")),
    ...lines,
    ...history.map((line) => el("div", "quiet", line)),
  ];
}

/** @param {Paths} paths @param {Explained} request @param {Explained[]} explained */
export function waterfall(paths, request, explained) {
  const { latency, parts } = request;
  const shown = parts.filter((part) => part === parts[0] || part.ns >= LEAST_PART * latency);
  const fraction = (/** @type {number} */ ns) => clamp(ns / latency, 0, 1);
  const bars = (/** @type {Span[]} */ spans, /** @type {string} */ classes) =>
    spans.map(([from, to]) => across(el("i", `bar ${classes}`), fraction(from), fraction(to)));
  /** Time that was shared out by samples lies somewhere in its thread's stints. */
  const stintsOf = (/** @type {Part} */ part) =>
    part.exact ? [] : (request.stints.find(({ tid }) => tid === part.tid)?.spans ?? []);
  const began = (/** @type {Part} */ part) => (part.spans[0] ?? stintsOf(part)[0] ?? [latency])[0];
  /** @param {Part | Cause} occupation @param {string} classes @param {Child[]} figures @param {Child[]} who
   * @param {Child[]} marks */
  const row = (occupation, classes, figures, who, marks) => {
    const what = el("div", "what", doingWords(paths, occupation));
    const cells = [el("div", "figures", ...figures), el("div", "words", el("div", "who", ...who), what)];
    const element = el("div", `step ${classes}`, ...cells, el("div", "track", ...marks));
    return withTooltip(element, () => describeOccupation(paths, occupation));
  };

  /** The arrow goes from where the cause ended up to the row that it held up.
   * @param {{link: string, cause: Cause}} step */
  const causeRow = ({ link, cause }) => {
    const isIt = (/** @type {Explained} */ other) =>
      other.pid === cause.pid &&
      other.activity === cause.activity &&
      other.start <= request.start + latency &&
      other.start + other.latency >= request.start;
    const other = explained.find((other) => other !== request && isIt(other));
    const open = () => update({ request: other, requestName: 0 });
    const words = culpritWords(cause);
    const who = other ? button("link", "Explain this request", open, words) : el("span", "", words);
    const end = fraction(cause.spans[0]?.[1] ?? 0);
    const arrow = across(el("i", "arrow"), end, end);
    const marks = [...bars(cause.spans, colourOf(cause)), arrow];
    return row(cause, "cause", [], [el("span", "quiet", link), who], marks);
  };

  const partRows = (/** @type {Part} */ part) => {
    const figures = [el("b", "", time(part.ns)), el("span", "quiet", percent(part.ns, latency))];
    const estimate = part.samples > 0 && el("span", "quiet", `from ${counted(part.samples, "sample")}`);
    const marks = [...bars(stintsOf(part), `somewhere ${colourOf(part)}`), ...bars(part.spans, colourOf(part))];
    const hops = part === parts[0] || part.ns >= LEAST_TRACED * latency ? Infinity : Number(shown.length <= FEW_PARTS);
    const causes = causeChain(part, part.cause, part.is_woken ? "woken by" : undefined)
      .slice(0, hops)
      .map(causeRow);
    return [row(part, "part", figures, [el("span", "", threadWords(part) || "no thread"), estimate], marks), ...causes];
  };

  const rest = latency - sum(shown.map((part) => part.ns));
  const scale = ticks(0, latency, 5).map(({ at, label }) =>
    across(el("span", "tick", fraction(at) < 0.86 && label), fraction(at), fraction(at)),
  );
  const isEstimated = shown.some((part) => stintsOf(part).length > 0);
  return el(
    "div",
    "waterfall",
    el("div", "step scale", el("div"), el("div"), el("div", "track", ...scale)),
    ...shown.sort((a, b) => began(a) - began(b) || b.ns - a.ns).flatMap(partRows),
    rest >= latency / 1e4 && el("p", "quiet", `${time(rest)} (${percent(rest, latency)}) is in smaller parts.`),
    isEstimated && el("p", "quiet", "A thin bar was not measured: its time lies somewhere along it."),
  );
}
