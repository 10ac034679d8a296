// Requests as latency over time: all of them as a shade, and those that can be explained as dots.

import { hasChosenName, isInRange } from "./cloud.js";
import { el, withTooltip } from "./dom.js";
import { instant, percent, time } from "./format.js";
import { shadeGaps } from "./marks.js";
import { GUTTER, narrowByDragging, xOf } from "./range.js";
import { Sheet } from "./sheet.js";
import { state, update, watch } from "./state.js";
import { paint, styleValue, swatch } from "./theme.js";
import { colourOf, doingWords, requestTitle } from "./words.js";

/** @import {Sampled} from "./cloud.js" */
/** @import {Recording} from "./recording.js" */

const CELL = 3;
const DOT_MARGIN = 8;
/** How near a click must be to a dot. */
const REACH = 14;

/** @param {Sheet} sheet @param {Sampled[]} cloud @param {(ns: number) => number} yOf */
function drawCloud(sheet, cloud, yOf) {
  const columns = Math.ceil(sheet.width / CELL) + 1;
  const cells = new Float32Array(columns * Math.ceil(sheet.height / CELL));
  for (const request of cloud) {
    if (request.start < state.from || request.start > state.to || !hasChosenName(request)) continue;
    const [column, row] = [xOf(sheet, request.start), yOf(request.latency)].map((at) => Math.floor(at / CELL));
    cells[row * columns + column] += request.weight;
  }
  const densest = Math.log1p(cells.reduce((most, weight) => Math.max(most, weight), 4));
  sheet.pen.fillStyle = paint("quiet");
  cells.forEach((weight, at) => {
    if (weight === 0) return;
    sheet.pen.globalAlpha = 0.08 + (0.5 * Math.log1p(weight)) / densest;
    sheet.pen.fillRect((at % columns) * CELL, Math.floor(at / columns) * CELL, CELL, CELL);
  });
  sheet.pen.globalAlpha = 1;
}

/** Its shape says what its colour does: a disc for running, a diamond for the run queue, a square for blocked.
 * @param {CanvasRenderingContext2D} pen @param {string} colour @param {number} x @param {number} y @param {number} r */
function drawDot(pen, colour, x, y, r) {
  pen.beginPath();
  if (colour === "blocked") pen.rect(x - 0.9 * r, y - 0.9 * r, 1.8 * r, 1.8 * r);
  else if (colour !== "queued") pen.arc(x, y, r, 0, 2 * Math.PI);
  else
    for (const turn of [0, 1, 2, 3]) pen.lineTo(x + 1.3 * r * [1, 0, -1, 0][turn], y + 1.3 * r * [0, 1, 0, -1][turn]);
  pen.fill();
}

/** What the dots' shapes and colours mean. */
export function dotLegend() {
  const entries = Object.entries({
    running: "running",
    queued: "waiting for a CPU",
    blocked: "blocked",
    pending: "on no thread: parked, or unread",
    unknown: "not known",
  }).map(([colour, words]) => el("span", "", el("i", `dot ${colour}`), words));
  return el(
    "div",
    "dot-legend quiet",
    "A request was mostly",
    ...entries,
    el("span", "", "Shading counts all requests"),
  );
}

/** @param {Recording} recording @param {Requests} requests @param {Sampled[]} cloud */
export function latencyTrack({ about, paths, payload }, { explained }, cloud) {
  const ends = [cloud[0], cloud.at(-1), explained[0], explained.at(-1)].flatMap((request) => request?.latency ?? []);
  const lowest = Math.log10(Math.max(1, Math.min(...ends, 1e12)));
  const highest = Math.max(lowest + 1, Math.log10(Math.max(...ends, 1)));
  const yOf = (/** @type {number} */ ns) =>
    DOT_MARGIN + ((highest - Math.log10(Math.max(1, ns))) / (highest - lowest)) * (sheet.height - 2 * DOT_MARGIN);
  const dots = () =>
    explained
      .filter((request) => isInRange(request) && hasChosenName(request))
      .map((request) => ({ request, x: Math.max(GUTTER + 3, xOf(sheet, request.start)), y: yOf(request.latency) }));

  const sheet = new Sheet("latency", "Each request's latency, at its start", () => {
    const { pen, width, height } = sheet;
    sheet.text("text", "Requests", 12, 12);
    sheet.text("quiet", "Click one to see", 12, 28);
    sheet.text("quiet", "why it was slow", 12, 42);
    sheet.box("track", GUTTER, 0, width - GUTTER, height - 2);
    const stride = Math.ceil((13 * (highest - lowest)) / (height - 2 * DOT_MARGIN));
    for (let power = Math.floor(highest); power >= lowest; power -= stride) {
      sheet.box("line", GUTTER, Math.round(yOf(10 ** power)), width - GUTTER, 1);
      sheet.text("quiet", instant(10 ** power, 10 ** power), GUTTER - 8, yOf(10 ** power), 56, "right");
    }
    shadeGaps(sheet, payload.findings.marks);
    drawCloud(sheet, cloud, yOf);
    /** @type {Record<string, string>} */
    const colours = {};
    const shown = dots().reverse();
    for (const { request, x, y } of shown) {
      const colour = colourOf(request.parts[0]);
      colours[colour] ??= styleValue(colour);
      pen.fillStyle = colours[colour];
      // A slow request is as long as it lasted.
      pen.fillRect(x, y - 0.5, xOf(sheet, request.start + request.latency) - x, 1);
      drawDot(pen, colour, x, y, 1.5 + (1.8 * (height - y)) / height);
    }
    const chosen = state.tab === "requests" && shown.find(({ request }) => request === state.request);
    if (!chosen) return;
    pen.beginPath();
    pen.arc(chosen.x, chosen.y, 6.5, 0, 2 * Math.PI);
    Object.assign(pen, { strokeStyle: paint("text"), lineWidth: 1.5 }).stroke();
  });

  /** @param {MouseEvent} event */
  const requestAt = (event) => {
    const point = sheet.pointOf(event);
    let [nearest, least] = [/** @type {Explained | null} */ (null), REACH];
    for (const { request, x, y } of dots()) {
      const distance = Math.hypot(x - point.x, y - point.y);
      if (distance < least) [nearest, least] = [request, distance];
    }
    return nearest;
  };
  narrowByDragging(about, sheet, (event) => {
    const request = requestAt(event);
    if (request) update({ request, tab: "requests" });
  });
  withTooltip(sheet.canvas, (event) => {
    const request = requestAt(event);
    sheet.canvas.style.cursor = request ? "pointer" : "";
    if (!request) return [];
    const heading = el(
      "b",
      "",
      `${requestTitle(paths.name(request.name), request.activity)}: ${time(request.latency)}`,
    );
    const line = (/** @type {Part} */ part) =>
      el("div", "", swatch(colourOf(part)), `${percent(part.ns, request.latency)} ${doingWords(paths, part)}`);
    return [heading, ...request.parts.slice(0, 2).map(line)];
  });
  watch(["from", "to", "requestName", "request", "tab"], sheet.redraw);
  return sheet.element;
}
