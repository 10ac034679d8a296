// Making elements. Strings only ever become text nodes, so no name can be markup.

import { printable } from "./format.js";

/** @typedef {Node | string | null | undefined | false} Child */

/** @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} classes @param {Child[]} children */
export function el(tag, classes = "", ...children) {
  const element = document.createElement(tag);
  if (classes) element.className = classes;
  return fill(element, ...children);
}

/** @template {HTMLElement} E
 * @param {E} element @param {Child[]} children */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => (typeof child === "string" ? printable(child) : child || [])));
  return element;
}

/** @template {HTMLElement} E
 * @param {E} element @param {Record<string, string | number | boolean>} attributes */
export function attributed(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, printable(String(value)));
  return element;
}

/** @param {string} classes @param {string} hint @param {(event: MouseEvent) => void} act @param {Child[]} children */
export function button(classes, hint, act, ...children) {
  const element = attributed(el("button", classes, ...children), { title: hint });
  element.addEventListener("click", act);
  return element;
}

/** Sets where an element lies across its parent, in fractions.
 * @param {HTMLElement} element @param {number} from @param {number} to */
export function across(element, from, to) {
  Object.assign(element.style, { left: `${100 * from}%`, width: `${100 * (to - from)}%` });
  return element;
}

/** @param {Child[]} titles @param {Child[][]} rows */
export function table(titles, rows) {
  const line = (/** @type {"th" | "td"} */ tag, /** @type {Child[]} */ cells) =>
    el("tr", "", ...cells.map((cell) => el(tag, "", cell)));
  const body = el("tbody", "", ...rows.map((cells) => line("td", cells)));
  return el("table", "", titles.length > 0 && el("thead", "", line("th", titles)), body);
}

const tooltip = attributed(el("div", "tooltip"), { role: "tooltip", hidden: "" });

/** Beside the pointer and inside the window. With nothing to show, it goes away.
 * @param {MouseEvent} event @param {Child[]} children */
export function showTooltip(event, children) {
  tooltip.hidden = children.length === 0;
  if (tooltip.hidden) return;
  document.body.append(fill(tooltip, ...children));
  const beside = (/** @type {number} */ at, /** @type {number} */ extent, /** @type {number} */ room) =>
    `${Math.max(4, at + 16 + extent > room ? at - 12 - extent : at + 14)}px`;
  tooltip.style.left = beside(event.clientX, tooltip.offsetWidth, innerWidth);
  tooltip.style.top = beside(event.clientY, tooltip.offsetHeight, innerHeight);
}

export function hideTooltip() {
  tooltip.hidden = true;
}
addEventListener("keydown", hideTooltip, true);

/** @param {HTMLElement} element @param {(event: MouseEvent) => Child[]} describe */
export function withTooltip(element, describe) {
  element.addEventListener("pointermove", (event) => showTooltip(event, event.buttons ? [] : describe(event)));
  element.addEventListener("pointerleave", hideTooltip);
  element.addEventListener("click", hideTooltip);
  return element;
}
