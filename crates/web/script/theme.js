// Light and dark. The colours are in the style sheet, and canvases ask for them here.

import { shortcut } from "./controls.js";
import { attributed, button, el } from "./dom.js";
import { derived, state, update } from "./state.js";

/** What a thread can be doing, in the order in which it is always drawn. */
export const DOINGS = [
  { id: "running", label: "Running" },
  { id: "queued", label: "Waiting for a CPU" },
  { id: "blocked", label: "Blocked" },
  { id: "idle", label: "Idle" },
];
export const [RUNNING, QUEUED, BLOCKED, IDLE] = [0, 1, 2, 3];

const paints = derived(["dark"], () => /** @type {Map<string, string | CanvasPattern>} */ (new Map()));

/** @param {string} name */
export const styleValue = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** Waiting for a CPU is striped as well as coloured, so that hue alone never has to tell it from blocked.
 * @param {string} name */
export function paint(name) {
  const found = paints().get(name) ?? (/^(queued|missing)/.test(name) ? stripes(styleValue(name)) : styleValue(name));
  paints().set(name, found);
  return found;
}

/** @param {string} colour */
function stripes(colour) {
  const tile = new OffscreenCanvas(6, 6);
  const pen = /** @type {OffscreenCanvasRenderingContext2D} */ (tile.getContext("2d"));
  pen.fillStyle = colour;
  pen.fillRect(0, 0, 6, 6);
  pen.strokeStyle = styleValue("stripe");
  pen.lineWidth = 1.5;
  pen.stroke(new Path2D("M-1 7L7 -1M-1 1L1 -1M5 7L7 5"));
  return pen.createPattern(tile, "repeat") ?? colour;
}

/** @param {string} id */
export const swatch = (id) => el("i", `swatch ${id}`);

/** Follows the system until it is pressed. */
export function themeButton() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const set = (/** @type {boolean} */ dark) => {
    document.documentElement.classList.toggle("dark", dark);
    update({ dark });
  };
  const flip = () => set(!state.dark);
  set(system.matches);
  system.addEventListener("change", () => set(system.matches));
  shortcut("t", "Light or dark", flip);
  return attributed(button("round theme", "Light or dark (t)", flip), { "aria-label": "Light or dark" });
}
