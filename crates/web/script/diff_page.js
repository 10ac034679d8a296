// The page of a comparison, put together.

import { flameSpellings, keepInAddress, oneOf } from "./address.js";
import { choice, toggle } from "./controls.js";
import { changeWords, diffFlame } from "./diff_flame.js";
import { button, el } from "./dom.js";
import { FLAME_GESTURES } from "./flame.js";
import { amountOf, counted, shortName, time } from "./format.js";
import { pageHeader } from "./header.js";
import { state, update } from "./state.js";
import { swatch } from "./theme.js";

/** @param {Change} change @param {(weight: number) => string} amount @param {Node} title */
function changeLines(change, amount, title) {
  const isNoise = change.verdict === "noise";
  const verdict = isNoise ? el("span", "quiet", "within the noise") : el("b", "", changeWords(change, amount));
  const values = el("span", "quiet", `${amount(change.before_ns)} → ${amount(change.after_ns)}`);
  return el("div", "change", el("div", "", swatch(isNoise ? "idle" : change.verdict), title), values, verdict);
}

/** A click on a function or a wait finds it in the graph.
 * @param {DiffPayload} payload @param {(weight: number) => string} amount
 * @param {(change: DiffPayload["changes"][0]) => void} reveal */
function changeList({ running, queued, blocked, changes, per }, amount, reveal) {
  const total = (/** @type {string} */ label, /** @type {Change | null} */ change) =>
    change && changeLines(change, amount, el("span", "", label));
  /** @param {DiffPayload["changes"][0]} listed */
  const line = (listed) => {
    const { kind, names, measure, change } = listed;
    const label = kind === "request" ? names[0] : names.map(shortName).join(" › ");
    const find = () => {
      update({ search: names[0] ?? "" });
      reveal(listed);
    };
    const name = kind === "request" ? label : button("link", `Find ${names[0]}`, find, label);
    const title = el("span", "", name, el("span", "quiet", ` ${measure}`));
    return changeLines(change, kind === "request" && measure !== "running" ? time : amount, title);
  };
  const part = (/** @type {string} */ title, /** @type {string} */ kind) => {
    const lines = changes.filter((listed) => listed.kind === kind).map(line);
    return lines.length > 0 ? [el("h2", "", title), ...lines] : [];
  };
  return el(
    "aside",
    "changes",
    el("h2", "", `In all, per ${per}`),
    ...[total("Running", running), total("Waiting for a CPU", queued), total("Blocked", blocked)],
    ...part("Requests", "request"),
    ...part("Running in", "function"),
    ...part("Blocked in", "wait"),
    changes.length === 0 && el("p", "quiet", "No function, wait or request changed by more than the noise."),
  );
}

/** @param {DiffPayload} payload */
export function diffPage(payload) {
  const { sides, running, blocked, notices } = payload;
  const growth = (/** @type {Change | null} */ change) =>
    change && change.verdict !== "noise" ? Math.abs(change.after_ns - change.before_ns) : 0;
  state.show = growth(blocked) > growth(running) ? "blocked" : "cpu";
  const amount = amountOf(payload.unit);
  const { flame, search, reveal } = diffFlame(payload, amount);
  const [largest] = payload.changes
    .filter(({ kind }) => kind !== "request")
    .sort((a, b) => growth(b.change) - growth(a.change));
  if (largest) state.show = largest.kind === "wait" ? "blocked" : "cpu";
  const [shows, isFresh] = [payload.graphs.map(({ show }) => show), location.hash.length <= 1];
  keepInAddress({ show: oneOf(...shows), width: oneOf("both", "before", "after"), ...flameSpellings(flame.paths) });
  // Its callers may fill the first screen.
  if (largest && isFresh) reveal(largest);
  const lack = !blocked && "Only running time can be compared";
  const toolbar = [
    choice("show", "", [
      { value: "cpu", label: "Running", hint: "Compare running time", press: "c" },
      { value: "queued", label: "Waiting for a CPU", hint: "Compare time in the run queue", press: "q", lack },
      { value: "blocked", label: "Blocked", hint: "Compare blocked time", press: "w", lack },
      { value: "all", label: "Wall clock", hint: "Compare all three together", press: "a", lack },
    ]),
    toggle("inverted", { label: "Inverted", hint: "Start from the innermost frames", press: "i" }),
    choice("width", "Widths", [
      { value: "both", label: "Both", hint: "The mean of the two, so that what is new and what is gone both show" },
      { value: "before", label: "Before", hint: "As it was" },
      { value: "after", label: "After", hint: "As it is" },
    ]),
    search.element,
  ];
  const legend = [swatch("more"), "More time", swatch("less"), "Less time", swatch("idle"), "Within the noise"];
  const foot = el("div", "foot", flame.status, el("div", "legend", ...legend));
  const panel = el("div", "flame-panel", el("div", "toolbar", ...toolbar), flame.sheet.element, foot);
  const title = [...new Set(sides.map((side) => side.target))].join(" → ");
  const facts = sides.map(
    (side, at) => `${at ? "after" : "before"}: ${time(side.duration)}, ${counted(side.events, "event")}`,
  );
  return [
    ...pageHeader(title, facts, [], notices, FLAME_GESTURES),
    el("section", "diff-panel", panel, changeList(payload, amount, reveal)),
  ];
}
