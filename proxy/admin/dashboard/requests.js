// The live list of requests.

import * as api from "./api.js";
import { button, element, find, setText } from "./dom.js";
import { openExplanation } from "./explain.js";
import { bytes, count, elapsed } from "./format.js";
import { browse } from "./objects.js";

/** @typedef {{request: api.FinishedRequest, text?: string, row?: HTMLElement}} Entry */

const KEPT = 2000; // for the filter to search
const SHOWN = 200;
const REDRAW_DELAY = 250;
const NO_CLIENT = "0.0.0.0"; // in the event of a background fetch

const rows = find("request-rows", HTMLElement);
const filter = find("filter", HTMLInputElement);
const outcome = find("outcome", HTMLSelectElement);
const clock = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });

/** @type {Entry[]} Oldest first. */
let entries = [];
/** @type {Entry[] | null} What there was when the list was paused. */
let paused = null;
/** @type {AbortController | null} */
let stream = null;
let streamState = "Connecting…";
let arrivedSincePause = 0;
let redrawTimer = 0;

/** @param {api.FinishedRequest} request */
function outcomeOf({ client, cache, error }) {
  if (client === NO_CLIENT) return "background";
  return error && cache !== "denied" ? "error" : cache;
}

/** @param {api.FinishedRequest} request */
function whoAsked({ client, user }) {
  if (client === NO_CLIENT) return "no client";
  return user ? `${user} at ${client}` : client;
}

/** @param {api.FinishedRequest} request */
function makeRow(request) {
  const url = request.url ?? "";
  // An event leaves out the query, so the most that can be shown is what is stored for any query.
  const open = () => (url.endsWith("?") ? browse(url) : openExplanation({ url }));
  const target = /^https?:\/\//.test(url)
    ? button("link", url, open) : element("span", "", url);
  target.title = url;
  const subject = element("td", "",
    element("p", "target", element("span", "soft", request.method ?? ""), " ", target));
  if (request.error) subject.append(element("p", "error", request.error.message));
  const kind = outcomeOf(request);
  if (kind === "background" && request.reason === "abandoned") {
    subject.append(element("p", "error", "It was abandoned before its end, and is not stored."));
  }
  const who = whoAsked(request);
  return element("tr", "",
    element("td", "soft", clock.format(new Date(request.time))),
    element("td", "", element("span", `badge ${kind}`, kind), " ",
      element("span", "soft", kind === "miss" ? request.reason ?? "" : "")),
    element("td", "", String(request.status || "–")),
    subject,
    Object.assign(element("td", "soft", who), { title: who }),
    element("td", "number", bytes(request.bytes)),
    element("td", "number", elapsed(request.elapsed_ms)));
}

/**
 * @param {Entry} entry
 * @param {string[]} words
 */
function matches(entry, words) {
  if (outcome.value && outcomeOf(entry.request) !== outcome.value) return false;
  const { method, url, client, user, status, cache, reason, error } = entry.request;
  const kind = client === NO_CLIENT ? "background" : cache;
  return words.every((word) => (entry.text ??=
    [method, url, client, user, status, kind, reason, error?.message].join(" ").toLowerCase())
    .includes(word));
}

function redraw() {
  clearTimeout(redrawTimer);
  redrawTimer = 0;
  const words = filter.value.toLowerCase().match(/\S+/g) ?? [];
  const kept = paused ?? entries;
  const wanted = kept.filter((entry) => matches(entry, words)).slice(-SHOWN).reverse()
    .map((entry) => (entry.row ??= makeRow(entry.request)));
  // A row that stays is not moved, so that it keeps the focus.
  const staying = new Set(/** @type {Element[]} */ (wanted));
  for (const row of [...rows.children]) if (!staying.has(row)) row.remove();
  let next = rows.firstElementChild;
  for (const row of wanted) {
    if (row === next) next = row.nextElementSibling;
    else rows.insertBefore(row, next);
  }
  setText("pause", paused ? "Resume" : "Pause");
  setText("stream-state", paused ? `Paused, with ${count(arrivedSincePause)} newer.` : streamState);
  setText("no-requests", kept.length
    ? "No recent request matches." : "Requests will appear here as they finish.");
}

function redrawSoon() {
  redrawTimer ||= setTimeout(redraw, REDRAW_DELAY);
}

/** @param {string} state */
function setStreamState(state) {
  streamState = state;
  redrawSoon();
}

/** @param {api.FinishedRequest} request */
function add(request) {
  if (entries.push({ request }) >= 2 * KEPT) entries = entries.slice(-KEPT);
  arrivedSincePause++;
  redrawSoon();
}

/** @param {boolean} isPaused */
function setPaused(isPaused) {
  if (isPaused === (paused !== null)) return;
  paused = isPaused ? [...entries] : null;
  arrivedSincePause = 0;
  redrawSoon();
}

/**
 * Opens or closes the stream. One that has ended is opened again by the next call.
 * @param {boolean} isWanted
 */
export async function followRequests(isWanted) {
  if (!isWanted) stream?.abort();
  if (!isWanted || stream) return;
  stream = new AbortController();
  try {
    await api.follow(stream.signal, {
      opened: () => setStreamState("Live, newest first. Choose a URL to explain it."),
      finished: add,
      dropped: () => setStreamState("Live, but with gaps: this page could not keep up."),
    });
    setStreamState("Reconnecting…");
  } catch (error) {
    setStreamState(error instanceof api.Refusal ? error.message : "Reconnecting…");
  }
  stream = null;
}

filter.addEventListener("input", redraw);
outcome.addEventListener("change", redraw);
find("pause", HTMLElement).addEventListener("click", () => {
  setPaused(!paused);
  redraw();
});
// Rows must not slide away from someone who is choosing among them.
rows.addEventListener("focusin", () => setPaused(true));
redraw();
