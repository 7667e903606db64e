// A button, form or select with data-call="METHOD /path" calls the API. Its other data- attributes say how:
// body (JSON to send), ask, warning and yes (confirm first), done (what to say), secret (show what came back),
// then (where to go).

import { api } from "./api.js";
import { refresh, setLeaving } from "./live.js";

const TOAST_MS = 6000;
const find = (selector) => document.querySelector(selector);
let toastTimer;

function toast(text, failed = false) {
  Object.assign(find("#toast"), { textContent: text, className: failed ? "bad" : "", hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (find("#toast").hidden = true), failed ? 2 * TOAST_MS : TOAST_MS);
}

function complain(control, text) {
  const place = control.querySelector("[role=alert]");
  if (place) Object.assign(place, { textContent: text, hidden: false });
  else toast(text, true);
}

function confirmed({ ask, warning, yes }) {
  const dialog = find("#confirm");
  find("#confirm h2").textContent = ask;
  find("#confirm p").textContent = warning;
  find("#confirm [value=yes]").textContent = yes;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

function reveal(text, secret) {
  const field = find("#secret textarea");
  find("#secret p").textContent = text;
  field.value = secret;
  find("#secret").onclose = () => (field.value = "");
  find("#secret").showModal();
  field.select();
}

/** The page that sent us to the login; never one on another site. */
function nextPage() {
  const next = new URLSearchParams(location.search).get("next") ?? "";
  return location.origin + (next.startsWith("/") ? next : "/");
}

const running = new WeakSet();

async function run(control, body) {
  const how = { ...control.dataset };
  if (running.has(control) || (how.ask && !(await confirmed(how)))) return;
  running.add(control);
  control.setAttribute("aria-busy", "true");
  if (how.then) setLeaving(true);
  try {
    const answer = await api(how.call, body);
    if (how.then) return location.replace(how.then === "next" ? nextPage() : how.then);
    if (how.secret) reveal(how.secret, answer.link ?? answer.token);
    if (answer.detail ?? how.done) toast(answer.detail ?? how.done, answer.ok === false);
    control.reset?.();
  } catch (error) {
    if (how.then) setLeaving(false);
    complain(control, error.message);
    for (const option of control.options ?? []) option.selected = option.defaultSelected;
  } finally {
    running.delete(control);
    control.removeAttribute("aria-busy");
  }
  await refresh();
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button[data-call]");
  if (button) run(button, button.dataset.body && JSON.parse(button.dataset.body));
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("select[data-call]")) run(target, { [target.name]: target.value });
  if (target.matches("[data-filters] select")) target.form.requestSubmit();
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.dataset.call) return;
  event.preventDefault();
  const values = Object.fromEntries(new FormData(form));
  const repeat = form.querySelector("[data-same-as]");
  if (repeat && repeat.value !== values[repeat.dataset.sameAs]) return complain(form, "The two passwords differ.");
  run(form, values);
});

const welcome = find("#welcome");
if (welcome) {
  const fields = welcome.elements;
  fields.secret.value = location.hash.slice(1);
  addEventListener("hashchange", () => location.reload());
  api("POST /api/invitation", { secret: fields.secret.value }).then(
    ({ name }) => name && Object.assign(fields.name, { value: name, readOnly: true }),
    (error) => complain(welcome, error.message),
  );
}
