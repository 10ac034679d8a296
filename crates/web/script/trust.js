// How far the page can be trusted: what was cut, lost or thinned, and what the recording could not see.

import { button, el, table } from "./dom.js";
import { count, counted, percent, size, sum, time } from "./format.js";
import { update } from "./state.js";

/** @import {Child} from "./dom.js" */

/** @type {Record<string, string | undefined>} */
const CUT_WORDS = {
  root: "Whole: the thread's outermost frame was reached",
  no_unwind_info: "The code has no unwind data, and no frame pointer to follow",
  unreadable_stack: "A page of the stack was not in memory",
  copy_ended: "The walk was finished from a copy of the stack, which did not reach far enough",
  register_lost: "A register that the walk needed was not known",
  bad_frame: "The rules led to something that cannot be a caller",
  too_deep: "The stack was deeper than the limit",
  remapped: "The code was replaced during the walk",
  unreadable_file: "The file that holds the code could not be read",
  stack_gone: "The thread was exiting or in execve",
  "32_bit_code": "The stacks of 32-bit programs are not walked",
  damaged: "The part of the profile that held the rest is damaged",
  orphaned: "The walk was put off until the thread left the kernel, and never came",
  chain_ended: "The kernel followed frame pointers as far as they went",
  frozen_frames: "A virtual thread's other frames were still in the heap",
  not_sampled: "No stack was taken, or only the instruction that was running",
};

/** Those that are not 0, the largest first.
 * @param {Record<string, number>} counts */
const ranked = (counts) =>
  Object.entries(counts)
    .filter(([, number]) => number > 0)
    .sort((a, b) => b[1] - a[1]);

/** What a reader must know before believing anything else.
 * @param {RecordingPayload} payload @param {(weight: number) => string} amount */
export function caveats({ about, thinned, stats }, amount) {
  const blindSpots = [
    about.lacks_wakers && "who ended a wait",
    about.lacks_queued && "how long a woken thread waited for a CPU (that counts as blocked)",
  ].filter(Boolean);
  const others = Object.keys(stats.counted ?? {}).filter((event) => event !== about.unit);
  const limits = [
    about.unit && `Widths count ${about.unit}, and not time.`,
    !about.has_waits && !about.unit && "This recording has no waits: it shows only running.",
    blindSpots.length > 0 && `This recording does not say ${blindSpots.join(", nor ")}.`,
    others.length > 0 && `It also has samples of ${others.join(", ")}, which --event shows.`,
  ];
  const thinning =
    thinned &&
    `Thinned to ${count(thinned.kept)} of ${counted(thinned.all, "event")}: those under ${amount(thinned.threshold)} ` +
      "are sampled and weigh that much, so sums are unbiased." +
      (about.has_timeline ? " A page made with --from and --to has more detail." : "");
  return [...about.notices, limits.filter(Boolean).join(" "), thinning ?? ""].filter(Boolean);
}

/** The header's badges.
 * @param {RecordingPayload} payload */
export function trustBadges({ stats, about }) {
  const [whole, stackless, lost] = [
    stats.stacks.root ?? 0,
    stats.stacks.not_sampled ?? 0,
    sum(Object.values(stats.lost)),
  ];
  const events = stats.samples + stats.waits - stackless;
  const badge = (/** @type {boolean} */ isDoubtful, /** @type {string} */ words) =>
    button(`badge${isDoubtful ? " doubtful" : ""}`, "Show the details", () => update({ tab: "trust" }), words);
  const cut = `${percent(events - whole, events)} of stacks cut`;
  return [
    events > 0 && badge(whole < 0.99 * events, whole === events ? "All stacks whole" : cut),
    stackless > 0 && badge(true, `${percent(stackless, events + stackless)} without a stack`),
    about.is_damaged && badge(true, "Part of the file is missing"),
    lost > 0 ? badge(true, `${counted(lost, "record")} lost`) : !about.is_damaged && badge(false, "Nothing lost"),
  ];
}

/** @param {RecordingPayload} payload */
export function trustPanel({ about, stats, requests, losses }) {
  const card = (/** @type {string} */ title, /** @type {Child[]} */ ...children) =>
    el("div", "card", el("h2", "", title), ...children);
  const note = (/** @type {string} */ words) => el("p", "quiet", words);
  const [events, cost] = [stats.samples + stats.waits, stats.overhead];
  const damage =
    about.is_damaged &&
    "Part of the file is damaged or cut off, and what it held is missing. Copy the file again, or record again.";
  const counts = (/** @type {[string, number][]} */ entries) =>
    table(
      [],
      entries.map(([word, number]) => [el("code", "", word), count(number)]),
    );
  const ends = ranked(stats.stacks).map(([word, number]) => [
    el("div", "", el("code", "", word), el("div", "quiet", CUT_WORDS[word])),
    count(number),
    percent(number, events),
  ]);
  const unnamed = stats.unnamed.slice(0, 8).map(({ path, debug_package: fix, has_debug_info, share }) => {
    const hint = fix && !has_debug_info && el("div", "quiet", `Install ${fix}, then run \`dawdle name\``);
    return [el("div", "", path, hint), percent(share, 1)];
  });
  const spent = cost.kernel_ns + cost.recorder_ns - cost.setup_ns;
  const facts = [
    ["Target", about.target],
    ["Started", about.started_unix_ms > 0 && new Date(about.started_unix_ms).toLocaleString()],
    ["Machine", [about.host, about.kernel && `Linux ${about.kernel}`].filter(Boolean).join(", ")],
    ["Engine", about.engine + (about.period > 0 ? `, a sample every ${time(about.period)}` : "")],
    ["Events", `${counted(stats.samples, "sample")} and ${counted(stats.waits, "wait")}`],
    ...(stats.notes ?? []).map((words) => ["Not seen", words]),
    ["Cost", spent > 0 && `${time(spent)} of CPU time, ${size(cost.recorder_peak_bytes)} at the recorder's peak`],
  ];
  const faults = ranked(requests?.faults ?? {});
  return el(
    "section",
    "trust-panel",
    card(
      "Where stacks end",
      table([], ends),
      note("A cut stack keeps its time, under a marked frame that says why."),
      stats.inferred_stacks > 0 &&
        note(`${percent(stats.inferred_stacks, events)} rest on a frame pointer or on reading machine code.`),
    ),
    card(
      "Lost records",
      damage && el("p", "", damage),
      ...losses.map(({ cause, sentence, remedy }) => el("p", "", `${sentence} ${remedy} `, el("code", "quiet", cause))),
      note(damage || losses.length > 0 ? "So this page's sums may be too low." : "None."),
      faults.length > 0 && el("div", "", el("h2", "", "Requests not counted as done, or not by name"), counts(faults)),
    ),
    card(
      "Names",
      note(`${percent(stats.named_share, 1)} of frames have a name.${unnamed.length > 0 ? " The rest are in:" : ""}`),
      table([], unnamed),
      ...stats.problems.slice(0, 8).map(({ path, problem }) => note(`${path}: ${problem}`)),
    ),
    card(
      "The recording",
      el("dl", "", ...facts.flatMap(([term, fact]) => (fact ? [el("dt", "quiet", term), el("dd", "", fact)] : []))),
    ),
  );
}
