// A flame graph, with its root at the top: layout, drawing, zoom and the arrow keys. What the colours mean is up to
// its `Look`.

import { shortcut } from "./controls.js";
import { copyButton } from "./copy.js";
import { attributed, button, el, fill, withTooltip } from "./dom.js";
import { Sheet } from "./sheet.js";
import { soon, state, update } from "./state.js";
import { paint } from "./theme.js";
import { framesTo, Tree } from "./tree.js";

/** @import {Child} from "./dom.js" */
/** @import {Paths} from "./stacks.js" */
/** @import {TreeNode} from "./tree.js" */

/** @typedef {object} Look
 * @property {(node: TreeNode) => [string, number][]} bands Its colours from left to right, and their fractions.
 * @property {(node: TreeNode) => number} rank Callees lie in this order, and then the widest first.
 * @property {(node: TreeNode) => string} figure Shown at its right end, where there is room.
 * @property {(node: TreeNode) => Child[]} details
 * @property {() => string} whyEmpty */

/** Without a node, it stands for callees that are too narrow to draw.
 * @typedef {{node: TreeNode | null, x: number, width: number}} Box */

const FRAME_HEIGHT = 19;
const NARROWEST = 1.5;
const LANGUAGES = {
  python: { tag: "py", title: "Python" },
  java: { tag: "java", title: "Java" },
  javascript: { tag: "js", title: "JavaScript" },
};

export class Flame {
  tree = new Tree([], () => ({ channel: 0, frames: [] }), 0);
  zoomed = this.tree.root;
  /** The node that the keys move from. */
  current = /** @type {TreeNode | null} */ (null);
  /** By frame, while there is a search. */
  marked = /** @type {Uint8Array | null} */ (null);
  /** @type {Box[][]} */
  #levels = [];
  /** The zoom that `zoomed` was found for. */
  #zoom = state.zoom;

  /** @param {Paths} paths @param {Look} look */
  constructor(paths, look) {
    this.paths = paths;
    this.look = look;
    this.sheet = new Sheet("flame", "Flame graph. Arrow keys move, and Enter zooms", () => this.#draw());
    this.words = attributed(el("span"), { role: "status" });
    const stack = () => framesTo(this.current ?? this.zoomed).map((frame) => paths.name(frame));
    this.copy = copyButton("Copy the stack", "Copy the frames down to this one as text", () => stack().join("\n"));
    this.zoomOut = button("chip", "Zoom out (Esc)", () => this.zoom(this.tree.root));
    this.status = el("div", "status", this.words, this.copy, this.zoomOut);
    shortcut("Escape", "Zoom out; in a search, clear it", () => this.zoom(this.tree.root));
    const { canvas, element } = this.sheet;
    element.tabIndex = 0;
    element.addEventListener("keydown", (event) => this.#press(event));
    canvas.addEventListener("click", (event) => this.zoom(this.#nodeAt(event) ?? this.zoomed));
    withTooltip(canvas, (event) => {
      const node = this.#nodeAt(event);
      canvas.style.cursor = node ? "pointer" : "";
      return node ? this.#describe(node) : [];
    });
  }

  /** Shows a tree that has been weighed, as the state's zoom has it.
   * @param {Tree} tree */
  show(tree) {
    if (tree !== this.tree || state.zoom !== this.#zoom) {
      [this.tree, this.#zoom] = [tree, state.zoom];
      this.zoomed = this.#nodeLike(state.zoom);
      this.current = this.zoomed.parent && this.zoomed;
      this.#scrollTo(this.zoomed);
    }
    soon(this.sheet.redraw);
  }

  /** The frames may be a path of another view. Then it is the innermost of them that this view has, among the callers
   * that are most like them.
   * @param {number[]} frames */
  #nodeLike(frames) {
    const { tree, paths } = this;
    const [names, name] = [
      frames.map((frame) => paths.name(frame)),
      (/** @type {TreeNode} */ it) => paths.name(it.frame),
    ];
    let exact = /** @type {TreeNode | undefined} */ (tree.root);
    for (const wanted of names) exact = exact && tree.children(exact).find((child) => name(child) === wanted);
    if (exact && (exact === tree.root || tree.sum(exact) > 0)) return exact;
    const likeness = (/** @type {TreeNode} */ node) => framesTo(node).filter((frame) => frames.includes(frame)).length;
    for (const wanted of names.reverse()) {
      const marked = Uint8Array.from(paths.frames, (frame) => Number(frame.name === wanted && frame.kind !== "waking"));
      const [best] = tree.nodesWith(marked).sort((a, b) => likeness(b) - likeness(a));
      if (best) return best;
    }
    return tree.root;
  }

  /** @param {TreeNode} node */
  zoom(node) {
    if (node !== this.zoomed) {
      [this.zoomed, this.#zoom] = [node, framesTo(node)];
      update({ zoom: this.#zoom });
    }
    this.current = node;
    this.#scrollTo(node);
  }

  /** Makes it current, and brings it into sight.
   * @param {TreeNode} node */
  goTo(node) {
    const isDrawn = () => this.#layOut()[node.depth]?.some((box) => box.node === node);
    if (!isDrawn()) this.zoom(this.tree.root);
    if (!isDrawn()) this.zoom(node);
    this.current = node;
    this.#scrollTo(node);
  }

  /** @param {TreeNode} node */
  #scrollTo(node) {
    const { element, content } = this.sheet;
    const y = node.depth * FRAME_HEIGHT;
    content.style.height = `${this.#layOut().length * FRAME_HEIGHT}px`;
    if (y < element.scrollTop || y + FRAME_HEIGHT > element.scrollTop + element.clientHeight) {
      element.scrollTop = y - element.clientHeight / 2;
    }
    soon(this.sheet.redraw);
  }

  #layOut() {
    const { tree, look, sheet } = this;
    let top = this.zoomed;
    while (top.parent && tree.sum(top) <= 0) top = top.parent;
    /** @type {Box[][]} */
    const levels = [];
    if (tree.sum(top) <= 0) return levels;
    for (let node = /** @type {TreeNode | null} */ (top); node; node = node.parent) {
      levels[node.depth] = [{ node, x: 0, width: sheet.width }];
    }
    const scale = sheet.width / tree.sum(top);
    /** @param {Box} caller */
    const callees = ({ node, x }) => {
      if (!node) return [];
      const wide = tree.children(node).filter((child) => tree.sum(child) * scale >= NARROWEST);
      wide.sort((a, b) => look.rank(a) - look.rank(b) || tree.sum(b) - tree.sum(a));
      /** @type {Box[]} */
      const boxes = [];
      let left = x;
      for (const child of wide) {
        boxes.push({ node: child, x: left, width: tree.sum(child) * scale });
        left += tree.sum(child) * scale;
      }
      const rest = x + (tree.sum(node) - tree.sum(tree.own(node))) * scale - left;
      return rest >= NARROWEST ? [...boxes, { node: null, x: left, width: rest }] : boxes;
    };
    for (let level = levels[top.depth].flatMap(callees); level.length > 0; level = level.flatMap(callees)) {
      levels.push(level);
    }
    return levels;
  }

  #draw() {
    const { sheet, current } = this;
    this.#levels = this.#layOut();
    const [first, end] = sheet.rows(this.#levels.length, FRAME_HEIGHT);
    for (let depth = first; depth < end; depth++) {
      for (const box of this.#levels[depth]) this.#drawBox(box, depth * FRAME_HEIGHT);
    }
    if (end === 0) sheet.text("quiet", this.look.whyEmpty(), sheet.width / 2, 60, sheet.width, "center");
    const words = current && [this.paths.name(current.frame), this.look.figure(current)].filter(Boolean).join(": ");
    fill(this.words, words ?? "Click a frame to zoom in, and one above it to zoom out.");
    this.copy.hidden = !current?.parent;
    fill(this.zoomOut, `Zoomed to ${this.paths.short(this.zoomed.frame)}`).hidden = !this.zoomed.parent;
  }

  /** @param {Box} box @param {number} y */
  #drawBox({ node, x, width }, y) {
    const { sheet, look, paths } = this;
    const [left, height] = [Math.round(x), FRAME_HEIGHT - 1];
    const room = Math.max(1, Math.round(x + width) - left - 1);
    if (!node) return sheet.box("line", left, y, room, height);
    const { kind, name, language } = paths.frames[node.frame];
    const isFaded = this.marked ? !this.marked[node.frame] : node.depth < this.zoomed.depth;
    sheet.pen.globalAlpha = isFaded ? 0.25 : 1;
    let edge = left;
    for (const [colour, fraction] of look.bands(node)) {
      if (fraction > 0) sheet.box(colour, edge, y, fraction * room, height);
      edge += fraction * room;
    }
    if (kind === "kernel" || kind === "waking") sheet.box("wash", left, y, room, height);
    sheet.pen.globalAlpha = isFaded ? 0.6 : 1;
    const isEmphatic = kind === "cut" || kind === "waker";
    if (isEmphatic) sheet.box(kind === "cut" ? "warning" : "text", left, y, room, height - 4 * Number(kind === "cut"));
    const ink = isEmphatic ? "panel" : isFaded ? "text" : "ink";
    const tag = language && room > 60 ? LANGUAGES[language].tag : "";
    const forTag = tag ? sheet.measure(tag) + 7 : language ? Math.min(3, room) : 0;
    sheet.box("ink", left, y, forTag, height);
    sheet.text("on-ink", tag, left + 3.5, y + height / 2 + 0.5);
    if (room > 24) {
      // A frame that is all of its caller has nothing to add.
      const isNews = node === this.zoomed || !node.parent || this.tree.sum(node) < 0.98 * this.tree.sum(node.parent);
      const figure = room > 130 && isNews ? look.figure(node) : "";
      const forFigure = forTag + (figure ? sheet.measure(figure) + 12 : 0);
      const label = name.length < 200 && sheet.measure(name) + forFigure < room - 8 ? name : paths.short(node.frame);
      const hasFigure = figure && sheet.measure(label) + forFigure < room - 8;
      sheet.text(ink, label, left + forTag + 4, y + height / 2 + 0.5, room - forTag - 7);
      sheet.pen.globalAlpha *= 0.75;
      if (hasFigure) sheet.text(ink, figure, left + room - 4, y + height / 2 + 0.5, room, "right");
    }
    sheet.pen.globalAlpha = 1;
    if (node === this.current) {
      Object.assign(sheet.pen, { strokeStyle: paint("text"), lineWidth: 1.5 });
      sheet.pen.strokeRect(left + 0.75, y + 0.75, room - 1.5, height - 1.5);
    }
  }

  /** @param {MouseEvent} event */
  #nodeAt(event) {
    const { x, y } = this.sheet.pointOf(event);
    return this.#levels[Math.floor(y / FRAME_HEIGHT)]?.find((box) => x >= box.x && x < box.x + box.width)?.node;
  }

  /** @param {TreeNode} node */
  #describe(node) {
    const { name, kind, module, language } = this.paths.frames[node.frame];
    /** @type {Partial<Record<Frame["kind"], string>>} */
    const notes = {
      kernel: "In the kernel",
      waking: "In the thread that ended the wait. Its width is that wait, and none of its own time",
      cut: "The callers of what is under it are not known",
      waker: "What ended the wait. Its own stack follows, innermost first",
    };
    const note = notes[kind] ?? (language ? LANGUAGES[language].title : module);
    return [el("b", "name", name), note && el("div", "quiet", note), ...this.look.details(node)];
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const from = this.current ?? this.zoomed;
    const nodesAt = (/** @type {number} */ depth) => (this.#levels[depth] ?? []).flatMap((box) => box.node ?? []);
    const beside = (/** @type {number} */ step) => nodesAt(from.depth)[nodesAt(from.depth).indexOf(from) + step];
    const callees = nodesAt(from.depth + 1).filter((node) => node.parent === from);
    /** @type {Record<string, () => void>} */
    const acts = {
      ArrowUp: () => this.goTo(from.parent ?? from),
      ArrowDown: () => this.goTo(callees.sort((a, b) => this.tree.sum(b) - this.tree.sum(a))[0] ?? from),
      ArrowLeft: () => this.goTo(beside(-1) ?? from),
      ArrowRight: () => this.goTo(beside(1) ?? from),
      Enter: () => this.zoom(from),
    };
    if (!acts[event.key] || event.altKey) return;
    event.preventDefault();
    acts[event.key]();
  }
}

export const FLAME_GESTURES = [
  ["← ↑ → ↓", "Move among frames"],
  ["Enter", "Zoom to the frame; in a search, go to the next match"],
];
