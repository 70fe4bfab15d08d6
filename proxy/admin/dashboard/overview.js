// The overview: everything that comes from /api/stats.

import { Chart, SPAN } from "./chart.js";
import { definitions, element, refresh, setText } from "./dom.js";
import { bytes, count, percent, roughly } from "./format.js";

/**
 * @typedef {import("./api.js").Stats} Stats
 * @typedef {{time: number, stats: Stats}} Sample
 */

const SMOOTHING = 5; // seconds over which a rate is taken
const HOST_LIMIT = 8;

/** @type {Sample[]} */
let samples = [];

/** @param {number} peak */
function roundUp(peak) {
  const power = 10 ** Math.floor(Math.log10(Math.max(peak, 1)));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= peak) ?? 10);
}

/** @param {number} peak */
function roundUpBytes(peak) {
  const unit = 1024 ** Math.floor(Math.log2(Math.max(peak, 1024)) / 10);
  return unit * roundUp(peak / unit);
}

const requestChart = new Chart("request-chart", {
  format: (value) => `${roughly(value)}/s`,
  ceiling: roundUp,
  read: ({ total }) => `${roughly(total)}/s`,
});
const ratioChart = new Chart("ratio-chart", {
  format: percent,
  ceiling: () => 1,
  read: ({ value }) => percent(value),
});
const bandwidthChart = new Chart("bandwidth-chart", {
  format: (value) => `${bytes(value)}/s`,
  ceiling: roundUpBytes,
  read: ({ value }) => `${bytes(value)}/s`,
});

/**
 * How fast a counter was rising at a sample: NaN at the first, and at the first after a gap.
 * @param {number} index
 * @param {(stats: Stats) => number} counter
 */
function rate(index, counter) {
  const last = samples[index];
  const first = samples.find(({ time }) => time >= last.time - SMOOTHING) ?? last;
  return (counter(last.stats) - counter(first.stats)) / (last.time - first.time);
}

/**
 * @param {(stats: Stats) => number} part
 * @param {(stats: Stats) => number} whole
 */
function series(part, whole) {
  const now = samples[samples.length - 1].time;
  return samples.map(({ time }, index) => {
    // A request is counted when it arrives, and as a hit only later.
    const value = rate(index, part);
    return { time: time - now, value, total: Math.max(value, rate(index, whole)) };
  }).filter(({ time }) => time >= -SPAN);
}

/** @param {Stats} stats */
function showCharts(stats) {
  /** @type {(of: Stats) => number} */
  const hits = (of) => of.hits;
  /** @type {(of: Stats) => number} */
  const lookups = (of) => of.hits + of.misses;
  requestChart.show(series(hits, (of) => of.requests), `${count(stats.requests)} since the start`);
  ratioChart.show(
    series(hits, lookups).map(({ time, value, total }) =>
      ({ time, value: value / total, total: value / total })),
    lookups(stats) ? `${percent(stats.hits / lookups(stats))} since the start` : "No lookups yet");
  bandwidthChart.show(series((of) => of.bytes_saved, (of) => of.bytes_sent), stats.bytes_saved < 0
    ? `${bytes(stats.bytes_saved)} since the start: more fetched than sent`
    : `${bytes(stats.bytes_saved)} of ${bytes(stats.bytes_sent)} since the start`);
}

/** @param {Record<string, number>} shares Of the whole width, by class. */
function meter(shares) {
  return element("div", "meter", ...Object.entries(shares).map(([kind, share]) => {
    const part = element("span", kind);
    part.style.width = `${(100 * Math.min(share, 1)).toFixed(1)}%`;
    return part;
  }));
}

/** @param {Stats} stats */
function showUse(stats) {
  const busy = rate(samples.length - 1, ({ reactors }) =>
    reactors.reduce((sum, reactor) => sum + reactor.busy_seconds, 0) / reactors.length);
  setText("use", bytes(stats.disk_bytes));
  setText("capacity", `of ${bytes(stats.capacity)}`);
  refresh("use-bar", [meter({ hit: stats.disk_bytes / stats.capacity })]);
  /** @type {[string, string][]} */
  const facts = [
    ["Objects", count(stats.objects)], ["Evicted", count(stats.evicted)],
    ["Sent", bytes(stats.bytes_sent)], ["Fetched", bytes(stats.bytes_from_origins)],
    ["Connections", count(stats.connections)], ["Tunnels", count(stats.tunnels)],
    ["Denied", count(stats.denied)], ["Errors", count(stats.errors)], ["Load", percent(busy)],
  ];
  if (stats.write_failures) facts.push(["Failed writes", count(stats.write_failures)]);
  refresh("facts", definitions(facts));
}

/**
 * @param {(Node | string)[]} subject
 * @param {...string} figures
 */
function row(subject, ...figures) {
  return element("tr", "", element("td", "", ...subject),
    ...figures.map((figure) => element("td", "number", figure)));
}

/** @param {Stats} stats */
function showHosts(stats) {
  const hosts = stats.top_hosts.slice(0, HOST_LIMIT);
  const most = Math.max(...hosts.map(({ requests }) => requests));
  refresh("hosts", hosts.map(({ host, requests, hits, bytes_from_cache: fromCache }) => row(
    [element("p", "name", host), meter({ hit: hits / most, miss: (requests - hits) / most })],
    count(requests), percent(hits / requests), bytes(fromCache))));
}

/** @param {Stats} stats */
function showReasons(stats) {
  const reasons = Object.entries(stats.miss_reasons).filter(([, times]) => times)
    .sort((one, other) => other[1] - one[1]);
  const total = reasons.reduce((sum, [, times]) => sum + times, 0);
  setText("miss-count", total ? `${count(total)} in all` : "");
  refresh("reasons", reasons.map(([reason, times]) => row(
    [element("p", "", element("code", "", reason), " ",
      element("span", "soft", stats.reason_explanations[reason])), meter({ miss: times / total })],
    count(times), percent(times / total))));
}

/** @param {Stats} stats */
export function showOverview(stats) {
  const time = performance.now() / 1000;
  const last = samples.at(-1)?.stats;
  const hasRestarted = last && (stats.uptime < last.uptime || stats.requests < last.requests);
  samples = hasRestarted ? [] : samples.filter((sample) => sample.time > time - SPAN - SMOOTHING);
  samples.push({ time, stats });
  showCharts(stats);
  showUse(stats);
  showHosts(stats);
  showReasons(stats);
}
