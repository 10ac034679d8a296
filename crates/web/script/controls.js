// Buttons that show and set a part of the state, and the keys that do the same.

import { attributed, button, el, table } from "./dom.js";
import { state, update, watch } from "./state.js";

/** @import {Key} from "./state.js" */

/** @type {Map<string, {words: string, act: () => void}>} */
const shortcuts = new Map();

/** @param {string} key @param {string} words @param {() => void} act */
export function shortcut(key, words, act) {
  shortcuts.set(key, { words, act });
}

/** @typedef {{label: string, hint: string, press?: string, lack?: string | false}} Wording
 * `press` is its key, and `lack` why this recording has no use for it. */

/** @param {Wording} wording @param {Key} key @param {() => boolean} isOn @param {() => void} act */
function stateButton({ label, hint, press, lack }, key, isOn, act) {
  const element = button("", lack || (press ? `${hint} (${press})` : hint), act, label);
  element.disabled = Boolean(lack);
  if (press && !lack) shortcut(press, hint, act);
  watch([key], () => attributed(element, { "aria-pressed": isOn() }));
  return element;
}

/** @param {"idle" | "inverted" | "wakers"} key @param {Wording} wording */
export function toggle(key, wording) {
  const flip = () => update({ [key]: !state[key] });
  return el(
    "div",
    "choice",
    stateButton(wording, key, () => state[key], flip),
  );
}

/** @param {Key} key @param {string} title @param {(Wording & {value: string | number})[]} options */
export function choice(key, title, options) {
  const buttons = options.map((option) => {
    const choose = () => update({ [key]: option.value });
    return stateButton(option, key, () => state[key] === option.value, choose);
  });
  const group = attributed(el("div", "choice", ...buttons), { role: "group", "aria-label": title || key });
  return title ? el("div", "titled", el("span", "quiet", title), group) : group;
}

/** Listens for the keys, and returns the button that lists them and `gestures`.
 * @param {string[][]} gestures */
export function help(gestures) {
  const dialog = el("dialog", "help");
  const open = () => {
    const rows = [...gestures, ...[...shortcuts].map(([key, { words }]) => [key, words])];
    const list = (/** @type {string[][]} */ some) =>
      table(
        [],
        some.map(([key, words]) => [el("kbd", "", key), words]),
      );
    const half = Math.ceil(rows.length / 2);
    dialog.replaceChildren(list(rows.slice(0, half)), list(rows.slice(half)));
    document.body.append(dialog);
    dialog.showModal();
  };
  dialog.addEventListener("click", () => dialog.close());
  shortcut("?", "This list", open);
  addEventListener("keydown", (event) => {
    const isForOthers = event.ctrlKey || event.metaKey || event.altKey || event.target instanceof HTMLInputElement;
    const found = shortcuts.get(event.key);
    if (isForOthers || dialog.open || !found) return;
    event.preventDefault();
    found.act();
  });
  return attributed(button("round", "Mouse and keys (?)", open, "?"), { "aria-label": "Mouse and keys" });
}
