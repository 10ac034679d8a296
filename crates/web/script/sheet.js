// A canvas that scrolls as if it were tall, and is only as large as what is seen of it.

import { attributed, el, hideTooltip } from "./dom.js";
import { printable } from "./format.js";
import { soon, watch } from "./state.js";
import { paint, styleValue } from "./theme.js";

export class Sheet {
  width = 0;
  height = 0;

  /** @param {string} classes @param {string} label @param {() => void} draw */
  constructor(classes, label, draw) {
    this.canvas = attributed(el("canvas"), { role: "img", "aria-label": label });
    this.pen = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    this.content = el("div", "", this.canvas);
    this.element = el("div", `sheet ${classes}`, this.content);
    this.redraw = () => {
      if (this.#clear()) draw();
    };
    new ResizeObserver(() => soon(this.redraw)).observe(this.element);
    this.element.addEventListener("scroll", () => {
      hideTooltip();
      soon(this.redraw);
    });
    watch(["dark"], this.redraw);
  }

  /** False if it is hidden. */
  #clear() {
    [this.width, this.height] = [this.element.clientWidth, this.element.clientHeight];
    const [across, down] = [this.width, this.height].map((extent) => Math.round(extent * devicePixelRatio));
    if (this.canvas.width !== across || this.canvas.height !== down) {
      Object.assign(this.canvas, { width: across, height: down });
      Object.assign(this.canvas.style, { width: `${this.width}px`, height: `${this.height}px` });
    }
    this.pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    this.pen.clearRect(0, 0, this.width, this.height);
    this.pen.font = `11.5px ${styleValue("font")}`;
    // Any spacing turns ligatures off, which would make 0x1 a product.
    this.pen.letterSpacing = "0.01px";
    this.pen.textBaseline = "middle";
    return across > 0 && down > 0;
  }

  /** Makes it scroll through `count` rows, and returns the first and the end of those in sight.
   * @param {number} count @param {number} rowHeight */
  rows(count, rowHeight) {
    this.content.style.height = `${count * rowHeight}px`;
    const top = this.element.scrollTop;
    this.pen.translate(0, -Math.round(top));
    return [Math.floor(top / rowHeight), Math.min(count, Math.ceil((top + this.height) / rowHeight))];
  }

  /** @param {MouseEvent} event */
  pointOf(event) {
    const { left, top } = this.element.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top + this.element.scrollTop };
  }

  /** @param {string} colour @param {number} x @param {number} y @param {number} width @param {number} height */
  box(colour, x, y, width, height) {
    this.pen.fillStyle = paint(colour);
    this.pen.fillRect(x, y, width, height);
  }

  /** Text that is cut short to fit `room`.
   * @param {string} colour @param {string} words @param {number} x @param {number} y @param {CanvasTextAlign} align */
  text(colour, words, x, y, room = 1e4, align = "left") {
    const whole = printable(words.slice(0, 400));
    let [shown, letters] = [whole, whole.length];
    for (let width = this.measure(shown); width > room; width = this.measure(shown)) {
      letters = Math.min(letters - 1, Math.floor((letters * room) / width));
      if (letters < 2) return;
      shown = `${whole.slice(0, letters)}…`;
    }
    this.pen.fillStyle = paint(colour);
    this.pen.textAlign = align;
    this.pen.fillText(shown, x, y);
  }

  /** @param {string} words */
  measure(words) {
    return this.pen.measureText(words).width;
  }
}
