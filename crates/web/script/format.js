// Numbers and names as people read them, spelled as the terminal's reports spell them.

/** To three digits, in the largest unit that leaves 1 or more.
 * @param {number} amount @param {string[]} units */
function threeDigits(amount, units) {
  let step = 0;
  while (step < units.length - 1 && amount >= 999.5 * 1000 ** step) step++;
  const value = amount / 1000 ** step;
  return `${value.toFixed(step === 0 ? 0 : Number(value < 99.95) + Number(value < 9.995))} ${units[step]}`;
}

/** @param {number} ns */
export const time = (ns) => (ns < 0.5 ? "0" : threeDigits(ns, ["ns", "µs", "ms", "s"]));

/** How to put a weight in words: as a time, or as a count of the event `unit`.
 * @param {string | null} unit @returns {(weight: number) => string} */
export const amountOf = (unit) =>
  unit ? (weight) => `${threeDigits(weight, ["", "k", "M", "G", "T"]).trim()} ${unit}` : time;

/** @param {number} bytes */
export const size = (bytes) => threeDigits(bytes, ["B", "kB", "MB", "GB"]);

/** With just the digits that tell it from a time `step` away, in the unit that suits `latest`.
 * @param {number} ns @param {number} step */
export function instant(ns, step, latest = ns) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(latest, step, 1)) / 3));
  const decimals = Math.max(0, Math.min(9, 3 * power - Math.floor(Math.log10(step) + 1e-9)));
  return ns === 0 ? "0" : `${(ns / 1000 ** power).toFixed(decimals)} ${["ns", "µs", "ms", "s"][power]}`;
}

/** Round times that cut a range into at most about `most` steps.
 * @param {number} from @param {number} to @param {number} most */
export function ticks(from, to, most) {
  const least = Math.max(1, (to - from) / Math.max(1, most));
  const decade = 10 ** Math.floor(Math.log10(least));
  const step = decade * ([1, 2, 5].find((factor) => factor * decade >= least) ?? 10);
  const first = Math.ceil(from / step);
  const times = Array.from({ length: Math.floor(to / step) - first + 1 }, (_, index) => (first + index) * step);
  return times.map((at) => ({ at, label: instant(at, step, to) }));
}

/** @param {number} number */
export const count = (number) => Math.round(number).toLocaleString("en-US");

/** @param {number} number @param {string} noun */
export const counted = (number, noun) =>
  `${count(number)} ${noun}${number === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;

/** Never 100% for less than all, nor 0% for more than none.
 * @param {number} part @param {number} whole */
export function percent(part, whole) {
  const value = whole > 0 ? (100 * part) / whole : 0;
  if (value <= 0 || value >= 100 - 1e-9) return `${Math.max(0, value).toFixed(0)}%`;
  if (value < 0.1) return "<0.1%";
  if (value < 99) return `${value.toFixed(value < 9.95 ? 1 : 0)}%`;
  const decimals = value < 99.9 ? 1 : 2;
  return `${(Math.floor(value * 10 ** decimals) / 10 ** decimals).toFixed(decimals)}%`;
}

/** @param {number[]} numbers */
export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** @param {number} value @param {number} least @param {number} most */
export const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

/** With controls, and the marks that reorder text, spelled out.
 * @param {string} text */
export const printable = (text) =>
  text.replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, (c) =>
    c === "\n" ? "\\n" : `\\u{${c.charCodeAt(0).toString(16)}}`,
  );

/** `Mutex::lock`: the function and what it belongs to.
 * @param {string} name */
export function shortName(name) {
  if (!name.includes("::") || name.includes("operator")) return name;
  let [bare, depth] = ["", 0];
  // `<Type as Trait>::method` belongs to the type.
  for (const c of name.replace(/^<[&*]?(?:mut |dyn )?([\w:]+).*>(?=::\w)/, "$1").replaceAll("->", "")) {
    if (c === "<") depth++;
    else if (c === ">") depth = Math.max(0, depth - 1);
    else if (depth === 0) bare += c;
  }
  const parts = bare
    .replace(/(?<=\w)\(.*\)( const)?$/, "")
    .split("::")
    .filter(Boolean);
  // A module's name adds little to a free function's.
  const isFree = parts.length > 2 && /^[a-z]/.test(parts[parts.length - 2]) && !bare.endsWith("}");
  return parts.slice(isFree ? -1 : -2).join("::") || name;
}
