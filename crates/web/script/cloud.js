// The weighted sample that stands for all requests.

import { state } from "./state.js";

/** @typedef {{start: number, latency: number, name: number, weight: number}} Sampled */

/** The fastest first.
 * @param {Requests["cloud"]} cloud @returns {Sampled[]} */
export function unpackCloud({ steps, latencies, names, weights }) {
  let start = 0;
  const all = steps.map((step, index) => {
    start += 1000 * step;
    return { start, latency: latencies[index], name: names[index], weight: weights[index] };
  });
  return all.sort((a, b) => a.latency - b.latency);
}

/** Whether any of it lies in the chosen range.
 * @param {{start: number, latency: number}} request */
export const isInRange = ({ start, latency }) => start < state.to && start + latency >= state.from;

/** @param {{name: number}} request */
export const hasChosenName = ({ name }) => state.requestName === 0 || name === state.requestName;

/** Counts and percentiles of the chosen range, as far as the sample tells them.
 * @param {Sampled[]} cloud @param {Explained[]} explained @returns {RequestGroup[]} */
export function estimateGroups(cloud, explained) {
  /** @type {Map<number, Sampled[]>} */
  const byName = new Map();
  // The slowest need not be in the sample. They add nothing to a count, but must not be above its maximum.
  const slow = explained.filter(({ outcome }) => outcome === "done").map((request) => ({ ...request, weight: 0 }));
  for (const request of [...cloud, ...slow].filter(isInRange).sort((a, b) => a.latency - b.latency)) {
    if (!byName.get(request.name)?.push(request)) byName.set(request.name, [request]);
  }
  const groups = [...byName].map(([name, requests]) => {
    const count = requests.reduce((total, request) => total + request.weight, 0);
    const percentile = (/** @type {number} */ share) => {
      let left = share * count;
      const reaches = (/** @type {Sampled} */ request) => {
        left -= request.weight;
        return left <= 0;
      };
      return (requests.find(reaches) ?? requests[requests.length - 1]).latency;
    };
    const longest = requests[requests.length - 1].latency;
    return { name, count: Math.max(1, count), latencies: [percentile(0.5), percentile(0.99), longest] };
  });
  return groups.sort((a, b) => b.count - a.count);
}
