// The events of a recording, unpacked, and their sums for what the reader has chosen.

import { amountOf, sum } from "./format.js";
import { Paths } from "./stacks.js";
import { derived, state } from "./state.js";
import { BLOCKED, IDLE, QUEUED, RUNNING } from "./theme.js";

/** A thread's time in slices, a column for each of their fields. A wait that ended in the run queue is two slices.
 * A slice whose bounds were not measured has `to` equal to `from`. Its `row` is twice its site, and one more if it is
 * time in the run queue.
 * @typedef {object} Lane
 * @property {PackedLane} thread
 * @property {number[]} from
 * @property {number[]} to
 * @property {number[]} weight
 * @property {number[]} row */

/** @param {PackedLane} thread @param {{sites: number}} seen @returns {Lane} */
function unpack(thread, seen) {
  /** @type {Lane} */
  const lane = { thread, from: [], to: [], weight: [], row: [] };
  /** @param {number} from @param {boolean} isSpan @param {number} weight @param {number} row */
  const add = (from, isSpan, weight, row) => {
    if (weight <= 0) return;
    lane.from.push(from);
    lane.to.push(isSpan ? from + weight : from);
    lane.weight.push(weight);
    lane.row.push(row);
  };
  let at = 0;
  thread.sites.forEach((number, index) => {
    const site = number > 0 ? number - 1 : seen.sites++;
    at += 1000 * thread.steps[index];
    const isSpan = thread.spans[index] > 0;
    const weight = isSpan ? 1000 * thread.spans[index] : thread.weights[index];
    const queued = thread.queued[index] < 0 ? weight : Math.min(weight, 1000 * thread.queued[index]);
    add(at, isSpan, weight - queued, 2 * site);
    add(isSpan ? at + weight - queued : at, isSpan, queued, 2 * site + 1);
  });
  return lane;
}

export class Recording {
  /** @param {RecordingPayload} payload */
  constructor(payload) {
    const { sites } = payload;
    this.payload = payload;
    this.about = payload.about;
    this.sites = sites;
    this.paths = new Paths(payload.stacks);
    const seen = { sites: 0 };
    this.lanes = payload.lanes.map((lane) => unpack(lane, seen));
    const { unit, from, to } = this.about;
    this.amount = amountOf(unit);
    /** Half the time that a sample is drawn over, for each of its weight. A count fills half of the busiest lane. */
    this.spread = unit && this.lanes[0] ? (to - from) / sum(this.lanes[0].weight) / 4 : 0.5;
    /** What the thread was doing, by row. */
    this.doings = Uint8Array.from({ length: 2 * sites.user.length }, (_, row) => {
      if (row & 1) return QUEUED;
      return sites.wait[row >> 1] === 0 ? RUNNING : sites.idle[row >> 1] ? IDLE : BLOCKED;
    });
    /** The time of each row, within all that is chosen. */
    this.weights = derived(["from", "to", "threads", "requestName"], () => this.#weigh());
  }

  chosenLanes() {
    return state.threads.length > 0 ? state.threads.map((index) => this.lanes[index]) : this.lanes;
  }

  /** @param {number} row */
  isChosen(row) {
    return state.requestName === 0 || this.sites.request[row >> 1] === state.requestName;
  }

  /** As `--from` and `--to` do, it cuts waits to the range. */
  #weigh() {
    const weights = new Float64Array(this.doings.length);
    const [start, end] = [state.from, state.to < this.about.to ? state.to : Infinity];
    for (const { from, to, weight, row } of this.chosenLanes()) {
      for (let index = 0; index < row.length; index++) {
        if (to[index] < start || from[index] >= end) continue;
        const isSpan = to[index] > from[index];
        weights[row[index]] += isSpan ? Math.min(to[index], end) - Math.max(from[index], start) : weight[index];
      }
    }
    return state.requestName === 0 ? weights : weights.map((weight, row) => (this.isChosen(row) ? weight : 0));
  }

  /** How many of the lanes' threads were doing each thing, on average, in each of `columns` steps of a range. A sample
   * is spread around its instant over the time that it stands for.
   * @param {Lane[]} lanes @param {number} start @param {number} end @param {number} columns */
  occupancy(lanes, start, end, columns) {
    const [cells, scale] = [new Float32Array(4 * columns), columns / (end - start)];
    for (const { from, to, weight, row } of lanes) {
      for (let index = 0; index < row.length; index++) {
        const spread = to[index] > from[index] ? 0 : weight[index] * this.spread;
        const left = Math.max(0, (from[index] - spread - start) * scale);
        const right = Math.min(columns, (to[index] + spread - start) * scale);
        if (right <= left || !this.isChosen(row[index])) continue;
        const doing = this.doings[row[index]];
        for (let column = Math.floor(left); column < right; column++) {
          cells[4 * column + doing] += Math.min(right, column + 1) - Math.max(left, column);
        }
      }
    }
    return cells;
  }
}
