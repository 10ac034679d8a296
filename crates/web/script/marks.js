// Times that concern all threads: gaps in the file, throttling, and a runtime's pauses.

import { el, withTooltip } from "./dom.js";
import { instant, time } from "./format.js";
import { GUTTER, narrowByDragging, timeAt, xOf } from "./range.js";
import { Sheet } from "./sheet.js";
import { state, watch } from "./state.js";

const MARK_HEIGHT = 15;
const MARK_LOOKS = {
  gap: { colour: "warning", title: "Missing data" },
  throttled: { colour: "queued", title: "Throttled" },
  pause: { colour: "pending", title: "Paused" },
};

/** Calls `draw` with the left edge and the width of each span in sight.
 * @param {Sheet} sheet @param {Span[]} spans @param {{from: number, to: number}} range
 * @param {(x: number, width: number) => void} draw */
function eachSpan(sheet, spans, range, draw) {
  for (const [from, to] of spans) {
    const [left, right] = [Math.max(GUTTER, xOf(sheet, from, range)), xOf(sheet, to, range)];
    if (right >= left && left <= sheet.width) draw(left, Math.max(1.5, right - left));
  }
}

/** So that a hole in the file does not look like an idle program.
 * @param {Sheet} sheet @param {Mark[]} marks @param {{from: number, to: number}} range */
export function shadeGaps(sheet, marks, range = state, y = 0, height = sheet.height) {
  const gaps = marks.find(({ kind }) => kind === "gap")?.spans ?? [];
  eachSpan(sheet, gaps, range, (x, width) => sheet.box("missing", x, y, width, height));
}

/** @param {About} about @param {Mark[]} marks */
export function marksTrack(about, marks) {
  const sheet = new Sheet("marks", marks.map(({ label }) => label).join(". "), () => {
    marks.forEach(({ kind, spans }, index) => {
      const [y, { colour, title }] = [index * MARK_HEIGHT, MARK_LOOKS[kind]];
      sheet.text("text", title, 12, y + MARK_HEIGHT / 2);
      sheet.box("track", GUTTER, y + 1, sheet.width - GUTTER, MARK_HEIGHT - 3);
      eachSpan(sheet, spans, state, (x, width) => sheet.box(colour, x, y + 1, width, MARK_HEIGHT - 3));
    });
  });
  sheet.element.style.height = `${marks.length * MARK_HEIGHT}px`;
  narrowByDragging(about, sheet, () => {});
  withTooltip(sheet.canvas, (event) => {
    const { x, y } = sheet.pointOf(event);
    const [mark, at, slack] = [marks[Math.floor(y / MARK_HEIGHT)], timeAt(sheet, x), (state.to - state.from) / 400];
    const span = mark?.spans.find(([from, to]) => at >= from - slack && at <= to + slack);
    const when = span && `for ${time(span[1] - span[0])} from ${instant(span[0], (span[1] - span[0]) / 100)}`;
    return mark ? [el("b", "", mark.label), el("div", "quiet", when)] : [];
  });
  watch(["from", "to"], sheet.redraw);
  return sheet.element;
}
