// Polls the proxy, and chooses what is on show: a view, the token form, or what is wrong.

import * as api from "./api.js";
import { find, setText } from "./dom.js";
import { duration } from "./format.js";
import { showObjects } from "./objects.js";
import { showOverview } from "./overview.js";
import { followRequests } from "./requests.js";

const POLL_INTERVAL = 1000;
const STATES = { live: "Live", locked: "Locked", lost: "Disconnected" };

const views = find("views", HTMLElement);
const login = find("login", HTMLFormElement);
const token = find("token", HTMLInputElement);

/** @type {keyof STATES | undefined} */
let state;
let pollTimer = 0;

function showView() {
  const sections = [...views.querySelectorAll("section")];
  const chosen = sections.find((each) => `#${each.dataset.view}` === location.hash) ?? sections[0];
  for (const section of sections) section.hidden = section !== chosen;
  for (const link of document.querySelectorAll("nav a")) {
    link.setAttribute("aria-current",
      link.getAttribute("href") === `#${chosen.dataset.view}` ? "page" : "false");
  }
  if (state === "live" && chosen.dataset.view === "cache") showObjects();
}

/** @param {keyof STATES} next */
function enter(next) {
  // A browser has only six connections to a server, so forgotten tabs must not hold one each.
  followRequests(next === "live" && (!document.hidden || location.hash === "#requests"));
  if (next === state) return;
  state = document.body.dataset.state = next;
  setText("connection", STATES[next]);
  find("trouble", HTMLElement).hidden = next !== "lost";
  login.hidden = next !== "locked";
  if (next !== "lost") views.hidden = next === "locked";
  if (next === "live") showView();
  if (next === "locked") {
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    token.focus();
  }
}

/** Goes on until the token is asked for. */
async function poll() {
  try {
    const stats = await api.stats();
    document.title = `${stats.name} · Larder`;
    setText("identity", `${stats.name} · ${stats.version} · up ${duration(stats.uptime)}`);
    showOverview(stats);
    enter("live");
  } catch (error) {
    if (error instanceof api.Refusal && error.status === 401) {
      setText("login-error", api.hasToken() ? "That is not the token." : "");
      api.setToken("");
      enter("locked");
      return;
    }
    setText("trouble", `${api.describe(error)} This page will keep trying.`);
    enter("lost");
  }
  clearTimeout(pollTimer);
  pollTimer = setTimeout(poll, POLL_INTERVAL);
}

login.addEventListener("submit", (event) => {
  event.preventDefault();
  api.setToken(token.value.trim());
  login.reset();
  setText("login-error", "");
  poll();
});
addEventListener("hashchange", showView);
showView();
poll();
