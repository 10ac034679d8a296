// How the choices on a recording's page are spelled in its address.

import { flameSpellings, oneOf } from "./address.js";
import { clamp } from "./format.js";
import { NAME_COLUMNS } from "./names_table.js";

/** @import {Spelling, Spellings} from "./address.js" */
/** @import {Recording} from "./recording.js" */

/** The slowest that has this id or trace id. An id that several have may be followed by `@` and the request's start.
 * @param {Explained[]} explained @param {string} text */
export function findRequest(explained, text) {
  const [id, start] = text.trim().toLowerCase().replace(/^#/, "").split("@");
  // A whole `traceparent` will do.
  const trace = /[0-9a-f]{32}/.exec(id)?.[0];
  const isIt = (/** @type {Explained} */ request) => (trace ? request.trace === trace : request.activity === id);
  return explained.find((request) => isIt(request) && (!start || String(request.start) === start));
}

/** @param {Recording} recording @param {string[]} tabs @returns {Spellings} */
export function recordingSpellings({ about, paths, lanes, payload }, tabs) {
  const explained = payload.requests?.explained ?? [];
  /** @type {Spelling} */
  const seconds = {
    write: (ns) => [String(ns / 1e9)],
    read: ([text]) => (Number.isFinite(+text) ? clamp(Math.round(+text * 1e9), about.from, about.to) : undefined),
  };
  const idOf = (/** @type {Explained} */ request) =>
    findRequest(explained, request.activity) === request ? request.activity : `${request.activity}@${request.start}`;
  return {
    tab: oneOf(...tabs),
    request: { write: (request) => (request ? [idOf(request)] : []), read: ([text]) => findRequest(explained, text) },
    from: seconds,
    to: seconds,
    threads: {
      name: "thread",
      write: (indices) => indices.map((/** @type {number} */ index) => String(lanes[index].thread.tid)),
      read: (tids) => [...lanes.keys()].filter((index) => tids.includes(String(lanes[index].thread.tid))),
    },
    requestName: {
      name: "name",
      write: (frame) => (frame > 0 ? [paths.name(frame)] : []),
      read: ([name]) => payload.requests?.groups.find((group) => paths.name(group.name) === name)?.name,
    },
    percentile: oneOf(...(payload.requests?.tails ?? []).map(({ percentile }) => percentile)),
    sort: oneOf(...NAME_COLUMNS),
    nameSearch: { name: "names", write: (text) => [text], read: ([text]) => text },
    show: oneOf("all", "cpu", "waits"),
    idle: oneOf(true, false),
    wakers: oneOf(true, false),
    frames: oneOf("key", "user", "all"),
    group: oneOf("none", "thread", "request"),
    ...flameSpellings(paths),
  };
}
