// Frames, and the paths that are made of them.

import { shortName } from "./format.js";

export class Paths {
  /** @type {number[][]} */
  #unrolled = [[]];
  /** @type {string[]} */
  #short = [];
  /** @type {number[]} */
  #waking = [];

  /** @param {Stacks} stacks */
  constructor(stacks) {
    this.stacks = stacks;
    this.frames = stacks.frames;
  }

  /** Adds a frame that the page itself needs.
   * @param {string} name @param {Frame["kind"]} kind */
  add(name, kind) {
    return this.frames.push({ name, kind, module: null }) - 1;
  }

  /** The same function in a waker's stack, where its width is another thread's time.
   * @param {number} frame */
  waking(frame) {
    this.#waking[frame] ??= this.frames.push({ ...this.frames[frame], kind: "waking", short: this.short(frame) }) - 1;
    return this.#waking[frame];
  }

  /** A frame of that name, or -1.
   * @param {string} name */
  named(name) {
    return this.frames.findIndex((frame) => frame.name === name);
  }

  /** Its frames, root first. The array is shared.
   * @param {number} path */
  of(path) {
    if (!this.#unrolled[path]) {
      const frames = [];
      for (let at = path; at > 0; at -= this.stacks.backs[at]) frames.push(this.stacks.leaves[at]);
      this.#unrolled[path] = frames.reverse();
    }
    return this.#unrolled[path];
  }

  /** The path of its frames that matter.
   * @param {number} path */
  key(path) {
    return this.stacks.keys[path];
  }

  /** @param {number} frame */
  name(frame) {
    return this.frames[frame].name;
  }

  /** @param {number} frame */
  short(frame) {
    const { name, kind, short } = this.frames[frame];
    this.#short[frame] ??= short ?? (kind === "user" ? shortName(name) : name);
    return this.#short[frame];
  }

  /** The innermost frames on one line: as many as fit in `letters`, and at least one.
   * @param {number} path @param {number} letters */
  chain(path, letters) {
    const names = this.of(path)
      .slice(-8)
      // Further out, a trait's method is mostly plumbing.
      .filter((frame, at, all) => at >= all.length - 3 || !this.name(frame).startsWith("<"))
      .map((frame) => this.short(frame).replace(/(?<=.)::\{\{closure\}\}$/, ""));
    while (names.length > 1 && names.join(" › ").length > letters) names.shift();
    return names.join(" › ");
  }
}
