// The page of one recording, put together.

import { keepInAddress } from "./address.js";
import { unpackCloud } from "./cloud.js";
import { choice } from "./controls.js";
import { diagnosisPanel } from "./diagnosis_panel.js";
import { attributed, el } from "./dom.js";
import { FLAME_GESTURES } from "./flame.js";
import { flamePanel } from "./flame_panel.js";
import { clamp, counted, time } from "./format.js";
import { pageHeader } from "./header.js";
import { axisTrack, LANE_HEIGHT, lanesTrack } from "./lanes.js";
import { dotLegend, latencyTrack } from "./latency.js";
import { marksTrack } from "./marks.js";
import { overviewTrack } from "./overview.js";
import { rangeKeys } from "./range.js";
import { Recording } from "./recording.js";
import { recordingSpellings } from "./recording_address.js";
import { requestsPanel } from "./requests_panel.js";
import { chips, totals } from "./selection.js";
import { state, watch } from "./state.js";
import { caveats, trustBadges, trustPanel } from "./trust.js";

const TIMELINE_GESTURES = [
  ["Drag", "Choose a range; in the top strip, also move it"],
  ["Ctrl + wheel", "Zoom the timeline"],
  ["Click", "Choose a thread, or explain a request"],
  ["Ctrl + click", "Choose several threads"],
];

/** The edge by which the lanes are made taller or shorter.
 * @param {HTMLElement} lanes @param {number} count */
function splitter(lanes, count) {
  const resize = (/** @type {number} */ height) => {
    lanes.style.height = `${clamp(height, 0, Math.min(count * LANE_HEIGHT + 2, 0.6 * innerHeight))}px`;
  };
  resize((Math.floor(innerHeight / 7 / LANE_HEIGHT) + 0.5) * LANE_HEIGHT);
  const element = attributed(el("div", "splitter"), { title: "Drag to see more threads" });
  element.addEventListener("pointerdown", (press) => {
    const offset = lanes.offsetHeight - press.clientY;
    element.setPointerCapture(press.pointerId);
    element.onpointermove = (event) => event.buttons > 0 && resize(event.clientY + offset);
  });
  return element;
}

/** @param {Recording} recording @param {Requests | null} requests @param {ReturnType<typeof unpackCloud>} cloud */
function timeline(recording, requests, cloud) {
  rangeKeys(recording.about);
  const lanes = lanesTrack(recording);
  const { about, findings } = recording.payload;
  const latencies = requests ? [latencyTrack(recording, requests, cloud), dotLegend()] : [];
  const tracks = [
    axisTrack(about),
    ...latencies,
    findings.marks.length > 0 && marksTrack(about, findings.marks),
    lanes,
  ];
  return [
    el("div", "timeline", overviewTrack(recording), el("div", "tracks", ...tracks)),
    splitter(lanes, recording.lanes.length),
  ];
}

/** @param {RecordingPayload} payload */
export function recordingPage(payload) {
  const { about, requests } = payload;
  const first = { tab: about.unit ? "flame" : "diagnosis", request: requests?.explained[0] ?? null };
  Object.assign(state, { from: about.from, to: about.to, ...first });
  const recording = new Recording(payload);
  const cloud = requests ? unpackCloud(requests.cloud) : [];
  const panels = {
    diagnosis: about.unit ? null : diagnosisPanel(recording),
    flame: flamePanel(recording),
    requests: requests && requestsPanel(recording, requests, cloud),
    trust: trustPanel(payload),
  };
  const tabs = choice("tab", "", [
    {
      value: "diagnosis",
      label: "Diagnosis",
      hint: "What stands out",
      press: "1",
      lack: about.unit !== null && "This recording has no time",
    },
    { value: "flame", label: "Flame graph", hint: "Where the time went", press: "2" },
    {
      value: "requests",
      label: "Requests",
      hint: "Why requests were slow",
      press: "3",
      lack: !requests && (about.has_timeline ? "This recording has no requests" : "A sum has no single requests"),
    },
    { value: "trust", label: "Trust", hint: "What was cut or lost", press: "4" },
  ]);
  const showPanel = () => {
    for (const [tab, panel] of Object.entries(panels)) if (panel) panel.hidden = tab !== state.tab;
  };
  const present = Object.entries(panels).flatMap(([tab, panel]) => (panel ? [tab] : []));
  keepInAddress(recordingSpellings(recording, present));
  showPanel();
  watch(["tab"], showPanel);

  const [{ threads, processes }, { has_timeline }] = [payload, about];
  const who = counted(threads, "thread") + (processes > 1 ? ` in ${counted(processes, "process")}` : "");
  const facts = [time(about.to - about.from), ...(has_timeline ? [who, about.host] : ["summed"])];
  const gestures = [...(has_timeline ? TIMELINE_GESTURES : []), ...FLAME_GESTURES];
  return [
    ...pageHeader(about.target, facts, trustBadges(payload), caveats(payload, recording.amount), gestures),
    ...(has_timeline ? timeline(recording, requests, cloud) : []),
    el("nav", "", tabs, chips(recording), totals(recording)),
    ...Object.values(panels),
  ];
}
