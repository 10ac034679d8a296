// What the page opens on: the findings, the slowest request or the command's critical path, and the longest stalls.

import { copyButton } from "./copy.js";
import { button, el } from "./dom.js";
import { time } from "./format.js";
import { setRange } from "./range.js";
import { update } from "./state.js";
import { showRequest, waterfall } from "./waterfall.js";
import { requestTitle } from "./words.js";

/** @import {Child} from "./dom.js" */
/** @import {Recording} from "./recording.js" */

/** @param {string} title @param {Child[]} actions @param {Child[]} body */
const titledCard = (title, actions, ...body) =>
  el("div", "card", el("div", "card-top", el("div", "heading", el("h2", "", title)), ...actions), ...body);

/** @param {Recording} recording @param {Findings["stalls"][0]} stall */
function stallLine({ about, lanes }, { start, ns, tid, who, when, story }) {
  const show = () => {
    setRange(about, start - ns / 10, start + 1.1 * ns);
    const lane = lanes.findIndex(({ thread }) => thread.tid === tid);
    update({ tab: "flame", threads: lane < 0 ? [] : [lane] });
  };
  const heading = [
    button("link", "Show its thread and its time in the flame graph", show, who),
    el("span", "quiet", ` (${when})`),
  ];
  return el(
    "div",
    "extra",
    el("div", "figures", el("b", "", time(ns))),
    el("div", "", el("div", "", ...heading), story),
  );
}

/** @param {Recording} recording */
export function diagnosisPanel(recording) {
  const { paths, payload, about } = recording;
  const { findings, command, requests } = payload;
  const slowest = requests?.explained[0];
  /** @param {string} title @param {Explained} explained @param {Child} action */
  const explanation = (title, explained, action) =>
    titledCard(
      title,
      [action, copyButton("Copy", "Copy the explanation as text", () => explained.text)],
      waterfall(recording, explained),
    );
  const toFlame = button("small", "Where the time went", () => update({ tab: "flame" }), "Flame graph");
  return el(
    "section",
    "diagnosis-panel",
    titledCard("What stands out", [toFlame], el("p", "findings", findings.sentences.join(" "))),
    slowest &&
      explanation(
        `The slowest request, ${requestTitle(paths.name(slowest.name), slowest.activity)}, took ${time(slowest.latency)}`,
        slowest,
        button("small", "See it among the other requests", () => showRequest(about, slowest), "All requests"),
      ),
    findings.stalls.length > 0 &&
      titledCard("Longest stalls", [], ...findings.stalls.map((stall) => stallLine(recording, stall))),
    command &&
      explanation(
        `The critical path of ${paths.name(command.name)}, which took ${time(command.latency)}`,
        command,
        null,
      ),
  );
}
