// The top of a page: what it shows, and what to know before believing it.

import { help } from "./controls.js";
import { attributed, el } from "./dom.js";
import { printable } from "./format.js";
import { themeButton } from "./theme.js";

/** @import {Child} from "./dom.js" */

/** @param {string} title @param {(string | false)[]} facts @param {Child[]} badges @param {string[]} notices
 * @param {string[][]} gestures */
export function pageHeader(title, facts, badges, notices, gestures) {
  document.title = `${printable(title.slice(0, 100))} · dawdle`;
  const heading = attributed(el("h1", "", title), { title });
  const about = el("span", "facts quiet", facts.filter(Boolean).join(" · "));
  return [
    el("header", "", el("span", "logo", "dawdle"), heading, about, ...badges, themeButton(), help(gestures)),
    notices.length > 0 && el("div", "notices", ...notices.map((notice) => el("p", "", notice))),
  ];
}
