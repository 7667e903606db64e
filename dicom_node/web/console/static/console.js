// A button or form with data-call="METHOD /path" calls the API. Its other data- attributes say how:
// body (JSON to send), ask, warning and yes (confirm first), forecast (a call that gives the warning),
// done (what to say), secret (show what came back), then (where to go).
// In ask, warning, yes and done, {name} stands for that field of the body.

import { api } from "./api.js";
import { confirmed, reveal, toast, toastOnNextPage } from "./dialogs.js";
import { refresh, setLeaving } from "./live.js";

const find = (selector) => document.querySelector(selector);

function complain(control, text) {
  const place = control.querySelector("[role=alert]");
  if (place) Object.assign(place, { textContent: text, hidden: false });
  else toast(text, true);
}

function instructions(control, body) {
  const how = { ...control.dataset };
  for (const name of ["ask", "warning", "yes", "done"]) how[name] &&= how[name].replace(/{(\w+)}/g, (all, field) => body?.[field] ?? all);
  return how;
}

async function act(control, how, body) {
  if (how.forecast) how.warning = (await api(how.forecast)).detail;
  if (how.ask && !(await confirmed(how))) return control.reset?.();
  setLeaving(Boolean(how.then));
  const answer = await api(how.call, body);
  const outcome = answer.detail ?? how.done;
  if (how.then) {
    if (outcome) toastOnNextPage(outcome);
    return location.replace(how.then);
  }
  if (how.secret) reveal(how.secret, answer.link ?? answer.token);
  if (outcome) toast(outcome, answer.ok === false);
  control.querySelector("[role=alert]")?.setAttribute("hidden", "");
  control.reset?.();
}

/** Runs a control's action once. It takes no other until the page shows what came of it. */
async function run(control, body) {
  if (control.matches("[aria-busy], [aria-disabled]")) return;
  control.setAttribute("aria-busy", "true");
  try {
    await act(control, instructions(control, body), body);
  } catch (error) {
    setLeaving(false);
    complain(control, error.message);
  }
  await refresh();
  control.removeAttribute("aria-busy");
}

document.addEventListener("click", ({ target, detail: clicks }) => {
  const button = target.closest("button[data-call]");
  if (button && clicks < 2) run(button, button.dataset.body && JSON.parse(button.dataset.body));
});

document.addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && event.target.matches("button")) event.preventDefault();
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
