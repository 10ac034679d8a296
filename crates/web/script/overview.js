// The whole recording in one strip: how many threads were busy, and which range is chosen.

import { shadeGaps } from "./marks.js";
import { GUTTER, onDrag, setRange, timeAt, xOf } from "./range.js";
import { Sheet } from "./sheet.js";
import { derived, state, watch } from "./state.js";
import { DOINGS, IDLE, paint } from "./theme.js";

/** @import {Recording} from "./recording.js" */

const OVERVIEW_COLUMNS = 300;

/** Stacks the columns of `Recording.occupancy` from the bottom of a track, with `full` of them as its whole height.
 * @param {Sheet} sheet @param {Float32Array} cells @param {{y: number, height: number, full: number}} track
 * @param {number} doings */
export function drawOccupancy(sheet, cells, { y, height, full }, doings) {
  const columns = cells.length / 4;
  const edge = (/** @type {number} */ column) => GUTTER + (column * (sheet.width - GUTTER)) / columns;
  // Each is an outline over those below it, and the tallest is drawn first.
  for (let top = doings - 1; top >= 0; top--) {
    const { pen } = sheet;
    pen.beginPath();
    pen.moveTo(GUTTER, y + height);
    let [last, isPresent] = [y + height, false];
    for (let column = 0; column < columns; column++) {
      let [below, all] = [0, 0];
      for (let doing = 0; doing < doings; doing++) {
        all += cells[4 * column + doing];
        if (doing === top) below = all;
      }
      isPresent ||= cells[4 * column + top] > 0;
      const level = y + height - Math.round((2 * height * below) / Math.max(full, all)) / 2;
      if (level === last) continue;
      pen.lineTo(edge(column), last);
      pen.lineTo(edge(column), level);
      last = level;
    }
    pen.lineTo(sheet.width, last);
    pen.lineTo(sheet.width, y + height);
    pen.fillStyle = paint(DOINGS[top].id);
    if (isPresent) pen.fill();
  }
}

/** @param {Recording} recording */
export function overviewTrack(recording) {
  const { about } = recording;
  const occupancy = derived(["threads", "requestName"], () => {
    const cells = recording.occupancy(recording.chosenLanes(), about.from, about.to, OVERVIEW_COLUMNS);
    let most = 1e-9;
    for (let at = 0; at < cells.length; at += 4) most = Math.max(most, cells[at] + cells[at + 1] + cells[at + 2]);
    return { cells, most };
  });
  const isWhole = () => state.from === about.from && state.to === about.to;
  const sheet = new Sheet("overview", "Busy threads over the whole recording", () => {
    const [{ cells, most }, { height, width }] = [occupancy(), sheet];
    sheet.text("text", about.unit ?? "Busy threads", 12, height / 2 - 7, GUTTER - 20);
    // Sampling may overshoot.
    const peak = Math.min(most, state.threads.length || recording.payload.threads);
    if (!about.unit)
      sheet.text("quiet", `up to about ${peak.toFixed(peak < 0.95 ? 1 : 0)} at once`, 12, height / 2 + 8);
    sheet.box("track", GUTTER, 0, width - GUTTER, height);
    shadeGaps(sheet, recording.payload.findings.marks, about);
    drawOccupancy(sheet, cells, { y: 3, height: height - 3, full: most }, IDLE);
    if (isWhole()) return;
    const [left, right] = [xOf(sheet, state.from, about), xOf(sheet, state.to, about)];
    sheet.box("outside", GUTTER, 0, left - GUTTER, height);
    sheet.box("outside", right, 0, width - right, height);
    Object.assign(sheet.pen, { strokeStyle: paint("text"), lineWidth: 1.5 });
    sheet.pen.strokeRect(left, 0.75, right - left, height - 1.5);
  });
  /** The range when the drag began. A drag inside it moves it, and any other makes a new one.
   * @type {{from: number, to: number} | null} */
  let before = null;
  onDrag(sheet, {
    move(start, end) {
      before ??= isWhole() ? { from: 0, to: 0 } : { from: state.from, to: state.to };
      const [began, now] = [timeAt(sheet, start, about), timeAt(sheet, end, about)];
      if (began > before.from && began < before.to) setRange(about, before.from + now - began, before.to + now - began);
      else setRange(about, Math.min(began, now), Math.max(began, now));
    },
    drop() {
      before = null;
    },
    click: () => setRange(about, about.from, about.to),
  });
  watch(["from", "to", "threads", "requestName"], sheet.redraw);
  return sheet.element;
}
