// Stacks as a tree. Every node is a run of them, so its sums are differences of running totals, and new weights cost
// one pass. A run is put in order only when its node's children are first asked for.

/** For a row of the weights: which of four channels it counts in, and its frames from the root.
 * @typedef {{channel: number, frames: number[]}} Stack */

/** @typedef {object} TreeNode
 * @property {number} frame
 * @property {number} depth
 * @property {number} first
 * @property {number} end
 * @property {TreeNode | null} parent
 * @property {TreeNode[]} [children] */

export class Tree {
  /** What each channel counts for in a node's width. */
  scales = [1, 1, 1, 1];
  /** @type {ArrayLike<number>} */
  #weights = [];
  /** Every stack's frames end to end, with -1 after each. */
  #frames = new Int32Array(1 << 16);
  /** For each place in the order: where the frames of its stack start, and its row times four plus its channel. */
  #order = new Int32Array();
  #cells = new Int32Array();
  /** Four for each place: the sums of all before it. */
  #totals;

  /** @param {number[]} rows @param {(row: number) => Stack} stackOf @param {number} rootFrame */
  constructor(rows, stackOf, rootFrame) {
    [this.#order, this.#cells] = [new Int32Array(rows.length), new Int32Array(rows.length)];
    let used = 0;
    rows.forEach((row, place) => {
      const { channel, frames } = stackOf(row);
      if (used + frames.length >= this.#frames.length) {
        const larger = new Int32Array(2 * (used + frames.length));
        larger.set(this.#frames);
        this.#frames = larger;
      }
      this.#order[place] = used;
      this.#cells[place] = 4 * row + channel;
      this.#frames.set(frames, used);
      used += frames.length;
      this.#frames[used++] = -1;
    });
    this.#totals = new Float64Array(4 * rows.length + 4);
    /** @type {TreeNode} */
    this.root = { frame: rootFrame, depth: 0, first: 0, end: rows.length, parent: null };
  }

  /** @param {ArrayLike<number>} weights By row. @param {number[]} scales */
  weigh(weights, scales) {
    [this.#weights, this.scales] = [weights, scales];
    this.#add(0, this.root.end);
  }

  /** @param {number} first @param {number} end */
  #add(first, end) {
    const [totals, cells, weights] = [this.#totals, this.#cells, this.#weights];
    for (let place = first, at = 4 * first; place < end; place++, at += 4) {
      totals[at + 4] = totals[at];
      totals[at + 5] = totals[at + 1];
      totals[at + 6] = totals[at + 2];
      totals[at + 7] = totals[at + 3];
      totals[at + 4 + (cells[place] & 3)] += weights[cells[place] >> 2];
    }
  }

  /** @param {{first: number, end: number}} run @param {number} channel */
  total({ first, end }, channel) {
    return this.#totals[4 * end + channel] - this.#totals[4 * first + channel];
  }

  /** One channel's part of a run's width.
   * @param {{first: number, end: number}} run @param {number} channel */
  part(run, channel) {
    return this.scales[channel] * this.total(run, channel);
  }

  /** @param {{first: number, end: number}} run */
  sum(run) {
    return this.part(run, 0) + this.part(run, 1) + this.part(run, 2) + this.part(run, 3);
  }

  /** The width of those of a node's stacks whose rows count.
   * @param {TreeNode} node @param {(row: number) => unknown} counts */
  sumWhere({ first, end }, counts) {
    let sum = 0;
    for (let place = first; place < end; place++) {
      const cell = this.#cells[place];
      if (counts(cell >> 2)) sum += this.scales[cell & 3] * this.#weights[cell >> 2];
    }
    return sum;
  }

  /** The run of the stacks that end at the node.
   * @param {TreeNode} node */
  own(node) {
    return { first: node.first, end: this.children(node)[0]?.first ?? node.end };
  }

  /** @param {number} place */
  rowAt(place) {
    return this.#cells[place] >> 2;
  }

  /** @param {TreeNode} node */
  children(node) {
    node.children ??= this.#split(node);
    return node.children;
  }

  /** Groups the node's run by the next frame, with the stacks that have none first.
   * @param {TreeNode} parent */
  #split(parent) {
    const { first, end, depth } = parent;
    const order = this.#order.slice(first, end);
    const next = new Int32Array(order.length);
    /** @type {Map<number, number>} */
    const counts = new Map([[-1, 0]]);
    const frames = this.#frames;
    for (let at = 0; at < next.length; at++) next[at] = frames[order[at] + depth];
    eachRepeat(next, (frame, from, to) => counts.set(frame, (counts.get(frame) ?? 0) + to - from));
    /** @type {Map<number, TreeNode>} */
    const nodes = new Map();
    let place = first;
    for (const [frame, count] of counts) {
      nodes.set(frame, { frame, depth: depth + 1, first: place, end: place, parent });
      place += count;
    }
    const [cells, newOrder, newCells] = [this.#cells.slice(first, end), this.#order, this.#cells];
    eachRepeat(next, (frame, from, to) => {
      const node = /** @type {TreeNode} */ (nodes.get(frame));
      const shift = node.end - from;
      for (let at = from; at < to; at++) {
        newOrder[at + shift] = order[at];
        newCells[at + shift] = cells[at];
      }
      node.end += to - from;
    });
    if (counts.get(next[0]) !== next.length) this.#add(first, end);
    return [...nodes.values()].slice(1);
  }

  /** The outermost nodes with a marked frame and some width, the widest first.
   * @param {Uint8Array} marked */
  nodesWith(marked) {
    const rows = this.rowsWith(marked);
    const [found, pending] = [/** @type {TreeNode[]} */ ([]), [this.root]];
    for (let node = pending.pop(); node; node = pending.pop()) {
      for (const child of this.children(node)) {
        if (this.sumWhere(child, (row) => rows[row]) > 0) (marked[child.frame] ? found : pending).push(child);
      }
    }
    return found.sort((a, b) => this.sum(b) - this.sum(a));
  }

  /** By row: whether its stack has a frame that is marked.
   * @param {Uint8Array} marked */
  rowsWith(marked) {
    const found = new Uint8Array(this.#weights.length);
    const frames = this.#frames;
    this.#order.forEach((start, place) => {
      let at = start;
      while (frames[at] >= 0 && !marked[frames[at]]) at++;
      found[this.rowAt(place)] = Number(frames[at] >= 0);
    });
    return found;
  }
}

/** The frames from the root, which is left out, to the node.
 * @param {TreeNode} node */
export function framesTo(node) {
  const frames = [];
  for (let at = node; at.parent; at = at.parent) frames.push(at.frame);
  return frames.reverse();
}

/** Calls `act` for each stretch of equal values. Most stacks go the way of their neighbours.
 * @param {Int32Array} values @param {(value: number, from: number, to: number) => void} act */
function eachRepeat(values, act) {
  for (let from = 0, to = 0; from < values.length; from = to) {
    while (to < values.length && values[to] === values[from]) to++;
    act(values[from], from, to);
  }
}
