// Putting text on the clipboard.

import { button, fill } from "./dom.js";

const SHOWN_FOR = 1500;

/** @param {string} label @param {string} hint @param {() => string} text */
export function copyButton(label, hint, text) {
  const copy = () => {
    // Unlike the newer interface, this needs no permission in a page that is a file or was served over plain HTTP.
    const put = (/** @type {ClipboardEvent} */ event) => {
      event.clipboardData?.setData("text/plain", text());
      event.preventDefault();
    };
    document.addEventListener("copy", put, { once: true });
    fill(element, document.execCommand("copy") ? "Copied" : "The browser refused");
    document.removeEventListener("copy", put);
    setTimeout(() => fill(element, label), SHOWN_FOR);
  };
  const element = button("small", hint, copy, label);
  return element;
}
