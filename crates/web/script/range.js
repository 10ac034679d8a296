// Choosing a range of time, by dragging across a track or with keys.

import { shortcut } from "./controls.js";
import { el } from "./dom.js";
import { clamp, ticks } from "./format.js";
import { state, update } from "./state.js";

/** @import {Sheet} from "./sheet.js" */

/** The width of the labels at the left of every track. */
export const GUTTER = 176;
/** Events are placed to the microsecond. */
const SHORTEST_RANGE = 20_000;
/** A press that moves less than this is a click. */
const LEAST_DRAG = 4;

/** @param {Sheet} sheet @param {number} at @param {{from: number, to: number}} range */
export const xOf = (sheet, at, { from, to } = state) => GUTTER + ((at - from) / (to - from)) * (sheet.width - GUTTER);

/** @param {Sheet} sheet @param {number} x @param {{from: number, to: number}} range */
export const timeAt = (sheet, x, { from, to } = state) =>
  from + clamp((x - GUTTER) / (sheet.width - GUTTER), 0, 1) * (to - from);

/** @param {Sheet} sheet @param {{from: number, to: number}} range */
export const ticksOf = (sheet, { from, to } = state) => ticks(from, to, (sheet.width - GUTTER) / 90);

/** Moves it, if it must, to lie within the recording.
 * @param {About} about @param {number} from @param {number} to */
export function setRange(about, from, to) {
  const length = Math.round(Math.min(Math.max(to - from, SHORTEST_RANGE), about.to - about.from));
  const start = Math.round(clamp(from, about.from, about.to - length));
  update({ from: start, to: start + length });
}

/** Calls `move` with where a drag began and where it is, then `drop` with the same; or else `click`.
 * @param {Sheet} sheet
 * @param {{move: (from: number, to: number) => void, drop: (from: number, to: number) => void,
 *   click: (event: MouseEvent) => void}} acts */
export function onDrag(sheet, { move, drop, click }) {
  sheet.canvas.addEventListener("pointerdown", (press) => {
    if (press.button !== 0) return;
    const [start, ended] = [sheet.pointOf(press).x, new AbortController()];
    let end = /** @type {number | null} */ (null);
    const follow = (/** @type {PointerEvent} */ event) => {
      const { x } = sheet.pointOf(event);
      if (start < GUTTER - LEAST_DRAG || (end === null && Math.abs(x - start) < LEAST_DRAG)) return;
      end = x;
      move(start, end);
    };
    const release = (/** @type {PointerEvent} */ event) => {
      ended.abort();
      if (end !== null) drop(start, end);
      else if (event.type === "pointerup") click(press);
    };
    sheet.canvas.setPointerCapture(press.pointerId);
    addEventListener("pointermove", follow, { signal: ended.signal });
    addEventListener("pointerup", release, { signal: ended.signal });
    addEventListener("pointercancel", release, { signal: ended.signal });
  });
}

/** For a track that shows the chosen range: a drag narrows it, and the wheel with Ctrl zooms.
 * @param {About} about @param {Sheet} sheet @param {(event: MouseEvent) => void} click */
export function narrowByDragging(about, sheet, click) {
  const veil = el("div", "veil");
  onDrag(sheet, {
    click,
    move(start, end) {
      const [left, right] = [Math.min(start, end), Math.max(start, end)].map((x) => clamp(x, GUTTER, sheet.width));
      Object.assign(veil.style, { left: `${left}px`, width: `${right - left}px` });
      sheet.element.parentElement?.append(veil);
    },
    drop(start, end) {
      veil.remove();
      setRange(about, timeAt(sheet, Math.min(start, end)), timeAt(sheet, Math.max(start, end)));
    },
  });
  const turn = (/** @type {WheelEvent} */ event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    scaleRange(about, Math.exp(clamp(event.deltaY, -40, 40) / 150), timeAt(sheet, sheet.pointOf(event).x));
  };
  sheet.canvas.addEventListener("wheel", turn, { passive: false });
}

/** @param {About} about @param {number} factor */
function scaleRange(about, factor, fixed = (state.from + state.to) / 2) {
  setRange(about, fixed - (fixed - state.from) * factor, fixed + (state.to - fixed) * factor);
}

/** @param {About} about */
export function rangeKeys(about) {
  const pan = (/** @type {number} */ share) => {
    const step = share * (state.to - state.from);
    setRange(about, state.from + step, state.to + step);
  };
  shortcut("+", "Halve the range", () => scaleRange(about, 0.5));
  shortcut("-", "Double the range", () => scaleRange(about, 2));
  shortcut("[", "Move the range earlier", () => pan(-0.25));
  shortcut("]", "Move the range later", () => pan(0.25));
  shortcut("0", "Show all times, threads and requests", () =>
    update({ from: about.from, to: about.to, threads: [], requestName: 0 }),
  );
}
