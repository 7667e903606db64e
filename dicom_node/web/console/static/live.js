// Keeps each [data-live] element as the server would draw it now.

import { patch } from "./patch.js";

const EVERY_MS = 2000;
const PATIENCE_MS = 8000;

const day = { day: "numeric", month: "short" };
const hour = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const clock = { ...hour, second: "2-digit" };
const STYLES = { day, hour, clock, full: { ...day, ...hour }, exact: { ...day, ...clock } };

/** Times come in UTC, and are shown in the reader's zone. */
function localise(root) {
  for (const element of root.querySelectorAll("[datetime]")) {
    const moment = new Date(element.getAttribute("datetime"));
    const style = STYLES[element.dataset.style];
    const withYear = style.month && moment.getFullYear() !== new Date().getFullYear();
    element.textContent = moment.toLocaleString([], withYear ? { ...style, year: "numeric" } : style);
  }
}

/** On a phone a table has no head, so each cell carries the name of its column. */
function labelCells(root) {
  for (const head of root.querySelectorAll("thead tr")) {
    for (const cell of head.closest("table").querySelectorAll("td")) {
      const name = head.cells[cell.cellIndex]?.textContent.trim();
      if (name && cell.cellIndex && cell.colSpan === 1) cell.dataset.label = name;
    }
  }
}

let latest = 0;
let leaving = false;

/** While an action that leads to another page is under way, a refresh must not reload this one. */
export function setLeaving(value) {
  leaving = value;
}

/** Fetches the page again. Its header says that no person has asked for it. */
export async function refresh() {
  const regions = document.querySelectorAll("[data-live]");
  if (!regions.length) return;
  const mine = ++latest;
  const offline = document.getElementById("offline");
  try {
    const response = await fetch(location.href, { headers: { "X-Refresh": "1" }, signal: AbortSignal.timeout(PATIENCE_MS) });
    if (leaving) return;
    if (response.status >= 500) throw new Error(response.statusText);
    if (response.redirected || !response.ok) return location.reload();
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (mine !== latest) return;
    localise(page);
    labelCells(page);
    for (const region of regions) patch(region, page.getElementById(region.id));
    document.title = page.title;
    offline.hidden = true;
  } catch {
    offline.hidden = false;
    document.title = "No answer · Pulmonode";
  }
}

async function keepFresh() {
  if (!document.hidden) await refresh();
  setTimeout(keepFresh, EVERY_MS);
}

localise(document);
labelCells(document);
// A day that is asked for is a day in the zone in which the times are shown.
for (const field of document.querySelectorAll("input[name=zone]")) field.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
setTimeout(keepFresh, EVERY_MS);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
