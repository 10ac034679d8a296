// The parts and causes of an explanation, in the words of `dawdle explain`.

import { count, counted } from "./format.js";

/** @import {Paths} from "./stacks.js" */

/** For each kind of part: its colour, what it is called, and how its cause is brought in.
 * @type {Record<string, {colour: string, verb: string, link: string} | undefined>} */
const PART_KINDS = {
  cpu: { colour: "running", verb: "running", link: "behind" },
  queued: { colour: "queued", verb: "waiting for a CPU", link: "while the CPU ran" },
  wait: { colour: "blocked", verb: "blocked", link: "behind" },
  unscheduled: { colour: "pending", verb: "parked, with no thread working on it", link: "its thread was busy with" },
  socket: { colour: "pending", verb: "waiting in its socket to be read", link: "its thread was busy with" },
  unknown: { colour: "unknown", verb: "not known: too short to have been sampled, or not recorded", link: "behind" },
};

/** @param {Occupation | undefined} occupation */
export const colourOf = (occupation) =>
  occupation?.idle && occupation.doing === "wait" ? "idle" : (PART_KINDS[occupation?.doing ?? ""]?.colour ?? "unknown");

/** @param {Occupation} effect */
export const linkWords = (effect) =>
  effect.is_woken ? "woken by" : (PART_KINDS[effect.doing ?? ""]?.link ?? "behind");

/** What it had run in a transaction that it still had open.
 * @param {Part | Cause} occupation */
export const transactionOf = (occupation) => ("transaction" in occupation ? occupation.transaction : []);

/** @param {string} name @param {string} activity */
export const requestTitle = (name, activity) => `${name || "[unnamed]"} #${activity}`;

/** @param {Occupation} occupation */
export const threadWords = ({ thread, tid }) => (thread === null ? "" : tid ? `${thread} (${tid})` : thread);

/** What a wait was for, if no other thread is behind it.
 * @param {Occupation} wait */
function endingWords({ open, state, cause, waited_on }) {
  const waiting = waited_on ? `, waiting for ${waited_on}` : "";
  if (open) return `${waiting}, and still was at the end`;
  if (waiting) return waiting;
  if (state === "io") return ", waiting for the disk";
  if (state === "stopped") return ", stopped";
  if (cause?.kind === "timer") return ", until a timer ran out";
  return cause?.kind === "irq" ? ", waiting for a device or the network" : "";
}

/** @param {Paths} paths @param {Part | Cause} occupation */
export function doingWords(paths, occupation) {
  const { doing, gist } = occupation;
  const place = gist > 0 ? ` in ${paths.chain(gist, 100)}` : "";
  if ("transaction" in occupation && occupation.transaction.length > 0 && doing === "wait" && !occupation.activity) {
    return "idle inside a transaction";
  }
  if (occupation.quota) return `throttled by ${occupation.quota}`;
  const isCall = occupation.server !== null || (doing !== "wait" && doing !== "cpu");
  if (isCall && occupation.waited_on) return `waiting for ${occupation.waited_on}${place && `,${place}`}`;
  if (doing === "unscheduled" && place && !occupation.ready) return `parked${place}`;
  if (doing === "unscheduled" && occupation.ready) return "waiting for a thread to take it up";
  if (doing === null) return place ? `not seen meanwhile; ended the wait${place}` : "nothing was recorded of it then";
  const verb = colourOf(occupation) === "idle" ? "idle" : (PART_KINDS[doing]?.verb ?? doing);
  return verb + place + (doing === "wait" ? endingWords(occupation) : "");
}

/** @param {Cause} cause */
export function culpritWords(cause) {
  const { activity, activities, passed_over } = cause;
  const name = cause.name ?? "activity";
  const work = activity && (activities > 1 ? `${count(activities)} × ${name}` : requestTitle(name, activity));
  const others = passed_over > 0 ? `${counted(passed_over, "other")} waiting there, and ` : "";
  return others + (work ? `${work} on ${threadWords(cause)}` : threadWords(cause));
}

/** The steps on the way from a part to its root cause, through the largest part of each call.
 * @param {Part | Cause} effect @returns {{link: string, who: string, step: Part | Cause}[]} */
export function causeChain(effect) {
  const { cause, served, server } = effect;
  if (served[0]) return [{ link: "served by", who: server ?? "its peer", step: served[0] }, ...causeChain(served[0])];
  if (!cause || cause.thread === null) return [];
  return [{ link: linkWords(effect), who: culpritWords(cause), step: cause }, ...causeChain(cause)];
}
