// A lane for each thread, over the chosen range.

import { el, withTooltip } from "./dom.js";
import { shadeGaps } from "./marks.js";
import { drawOccupancy } from "./overview.js";
import { GUTTER, narrowByDragging, ticksOf, timeAt, xOf } from "./range.js";
import { Sheet } from "./sheet.js";
import { state, update, watch } from "./state.js";
import { BLOCKED, DOINGS, swatch } from "./theme.js";

/** @import {Lane, Recording} from "./recording.js" */

export const LANE_HEIGHT = 17;

/** @param {About} about */
export function axisTrack(about) {
  const sheet = new Sheet("axis", "Time since the start of the recording", () => {
    for (const { at, label } of ticksOf(sheet)) {
      const x = Math.round(xOf(sheet, at));
      sheet.box("line", x, 5, 1, sheet.height);
      if (x + 4 + sheet.measure(label) < sheet.width) sheet.text("quiet", label, x + 4, sheet.height / 2 + 1);
    }
  });
  narrowByDragging(about, sheet, () => {});
  watch(["from", "to"], sheet.redraw);
  return sheet.element;
}

/** The slice at a time, or the nearest within `slack`; -1 if there is none.
 * @param {Recording} recording @param {Lane} lane @param {number} at @param {number} slack */
function sliceAt(recording, { from, to, weight, row }, at, slack) {
  let [nearest, least] = [-1, slack];
  for (let index = 0; index < row.length; index++) {
    const spread = to[index] > from[index] ? 0 : weight[index] * recording.spread;
    const distance = Math.max(from[index] - spread - at, at - to[index] - spread);
    if (distance < least && recording.isChosen(row[index])) [nearest, least] = [index, distance];
  }
  return nearest;
}

/** @param {Recording} recording @param {Lane} lane @param {number} index */
function describeSlice({ sites, paths, doings, payload, amount }, lane, index) {
  const [site, doing] = [lane.row[index] >> 1, doings[lane.row[index]]];
  const length = amount(lane.weight[index]);
  const how = lane.to[index] > lane.from[index] ? ` for ${length}` : `: a sample that stands for ${length}`;
  const hasRequest = payload.requests?.groups.some((group) => group.name === sites.request[site]);
  const thread = sites.waker_thread[site] > 0 && `woken by ${paths.name(sites.waker_thread[site])}`;
  const waker = doing >= BLOCKED && sites.waker[site] > 0 && (thread || paths.name(sites.waker[site]).slice(1, -1));
  return [
    el("div", "", swatch(DOINGS[doing].id), DOINGS[doing].label + how),
    hasRequest && el("div", "", `for ${paths.name(sites.request[site])}`),
    el("div", "name", paths.chain(paths.key(sites.user[site]) || sites.kernel[site], 140)),
    waker &&
      el("div", "quiet", [waker, paths.chain(paths.key(sites.waker_path[site]), 100)].filter(Boolean).join(" in ")),
  ];
}

/** @param {Recording} recording */
export function lanesTrack(recording) {
  const { lanes, about } = recording;
  const sheet = new Sheet("lanes", "What each thread was doing", () => {
    const [first, end] = sheet.rows(lanes.length, LANE_HEIGHT);
    const columns = Math.max(1, Math.round((sheet.width - GUTTER) / 3));
    const involved = state.tab === "requests" ? state.request : null;
    for (let index = first; index < end; index++) {
      const [lane, y, height] = [lanes[index], index * LANE_HEIGHT + 1, LANE_HEIGHT - 3];
      const isPicked = state.threads.includes(index);
      if (isPicked) sheet.box("line", 0, y - 1, GUTTER, LANE_HEIGHT - 1);
      sheet.pen.globalAlpha = isPicked || state.threads.length === 0 ? 1 : 0.35;
      sheet.text("text", lane.thread.name || "[unnamed]", 12, y + height / 2 + 0.5, GUTTER - 72);
      sheet.text("quiet", String(lane.thread.tid), GUTTER - 8, y + height / 2 + 0.5, 56, "right");
      sheet.box("track", GUTTER, y, sheet.width - GUTTER, height);
      shadeGaps(sheet, recording.payload.findings.marks, state, y, height);
      const cells = recording.occupancy([lane], state.from, state.to, columns);
      drawOccupancy(sheet, cells, { y, height, full: 1 }, DOINGS.length);
      sheet.pen.globalAlpha = 1;
      const stint = involved?.stints.find(({ tid }) => tid === lane.thread.tid);
      if (involved && stint) underline(sheet, involved.start, stint.spans, y + height);
    }
  });
  const laneAt = (/** @type {MouseEvent} */ event) => Math.floor(sheet.pointOf(event).y / LANE_HEIGHT);
  narrowByDragging(about, sheet, (event) => {
    const index = laneAt(event);
    if (!lanes[index]) return;
    const others = state.threads.filter((other) => other !== index);
    const isPicked = others.length < state.threads.length;
    if (event.ctrlKey || event.metaKey || event.shiftKey) update({ threads: isPicked ? others : [...others, index] });
    else update({ threads: isPicked && others.length === 0 ? [] : [index] });
  });
  withTooltip(sheet.canvas, (event) => {
    const [lane, { x }] = [lanes[laneAt(event)], sheet.pointOf(event)];
    if (!lane) return [];
    const { name, tid, process, pid } = lane.thread;
    const slice = x < GUTTER ? -1 : sliceAt(recording, lane, timeAt(sheet, x), timeAt(sheet, GUTTER + 3) - state.from);
    const heading = [el("b", "", name), el("span", "quiet", ` thread ${tid} of ${process} (${pid})`)];
    return [el("div", "", ...heading), ...(slice < 0 ? [] : describeSlice(recording, lane, slice))];
  });
  watch(["from", "to", "threads", "requestName", "request", "tab"], sheet.redraw);
  return sheet.element;
}

/** Marks when a thread had the request that is being explained.
 * @param {Sheet} sheet @param {number} start @param {Span[]} spans @param {number} y */
function underline(sheet, start, spans, y) {
  for (const [from, to] of spans) {
    const [left, right] = [Math.max(GUTTER, xOf(sheet, start + from)), xOf(sheet, start + to)];
    if (right >= left) sheet.box("text", left, y - 1, Math.max(2, right - left), 3);
  }
}
