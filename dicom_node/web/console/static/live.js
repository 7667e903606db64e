// Keeps each [data-live] element as the server would draw it now.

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

/** Changes only what differs, so that focus, selection and loaded pictures stay. */
function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  // A control for another study is a new element: a click that began on the old one must not land on it.
  const same = shown.nodeName === fresh.nodeName && shown.dataset?.call === fresh.dataset?.call;
  if (!same || !(shown instanceof Element) || shown.nodeName === "SELECT") return shown.replaceWith(fresh);
  for (const name of shown.getAttributeNames()) if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  const before = [...shown.childNodes];
  const after = [...fresh.childNodes];
  after.forEach((child, index) => (before[index] ? patch(before[index], child) : shown.append(child)));
  before.slice(after.length).forEach((child) => child.remove());
}

let latest = 0;
let leaving = false;

/** While an action that leads to another page is under way, a refresh must not reload this one. */
export function setLeaving(value) {
  leaving = value;
}

export async function refresh() {
  const regions = document.querySelectorAll("[data-live]");
  if (!regions.length) return;
  const mine = ++latest;
  const offline = document.getElementById("offline");
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (leaving) return;
    if (response.status >= 500) throw new Error(response.statusText);
    if (response.redirected || !response.ok) return location.reload();
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (mine !== latest) return;
    localise(page);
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
setTimeout(keepFresh, EVERY_MS);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
