// What the slow requests of one name spend time on that its typical ones do not.

import { across, el } from "./dom.js";
import { count, percent, sum, time } from "./format.js";
import { swatch } from "./theme.js";
import { causeChain, colourOf, doingWords, transactionOf } from "./words.js";

/** @import {Child} from "./dom.js" */
/** @import {Paths} from "./stacks.js" */

const MOST_TAIL_PARTS = 5;

/** @param {Paths} paths @param {Tail} tail @param {number} percentile */
export function tailView(paths, { typical, tail, excess, less, examined, parts }, percentile) {
  if (parts.length === 0 || excess === 0) {
    return [el("p", "quiet", `Those at or above p${percentile} are no different from the rest.`)];
  }
  const [mean, extra] = [typical + excess, excess + less];
  const shown = parts.slice(0, MOST_TAIL_PARTS).filter((part) => part.ns >= extra / 100);
  const rest = extra - sum(shown.map((part) => part.ns));
  const usual = () => across(el("i", "bar idle"), 0, typical / mean);
  let edge = typical;
  const extras = parts.map((part) => {
    const from = edge;
    edge += (part.ns * excess) / extra;
    return across(el("i", `bar ${colourOf(part)}`), from / mean, edge / mean);
  });
  const comparison = (/** @type {string} */ label, /** @type {number} */ ns, /** @type {Child[]} */ bars) =>
    el("div", "comparison", el("span", "", label), el("b", "", time(ns)), el("div", "track", ...bars));
  const partLines = (/** @type {Part} */ part) => {
    // The root of the chain is what a reader can act on; who kept that from its CPU is another matter.
    const chain = causeChain(part);
    const root = chain.find(({ step }) => step.doing === "cpu" || step.doing === "queued") ?? chain.at(-1);
    const link = root === chain[0] ? root?.link : "in the end behind";
    const doing = root?.step.doing ? `, ${doingWords(paths, root.step)}` : "";
    const statement = chain.flatMap(({ step }) => transactionOf(step)).at(0);
    const cause = root && `${link} ${root.who}${doing}${statement ? `; the transaction had run ${statement}` : ""}`;
    const figures = el(
      "div",
      "figures",
      el("b", "", `+${time(part.ns)}`),
      el("span", "quiet", percent(part.ns, excess)),
    );
    const what = el("div", "", swatch(colourOf(part)), doingWords(paths, part));
    return el("div", "extra", figures, el("div", "", what, cause && el("div", "quiet", cause)));
  };
  return [
    comparison("Typical", typical, [usual()]),
    comparison(`From p${percentile}`, mean, [usual(), ...extras, across(el("i", "bar unknown"), edge / mean, 1)]),
    ...shown.map(partLines),
    rest >= extra / 100 && el("p", "quiet", `${time(rest)} (${percent(rest, excess)}) more is in smaller parts.`),
    less > excess / 1000 && el("p", "quiet", `They have ${time(less)} less of what typical ones spend their time on.`),
    el("p", "quiet", `The mean of ${count(examined)} that took ${time(tail)} or more.`),
  ];
}
