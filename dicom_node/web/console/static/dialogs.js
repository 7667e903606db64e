// What any page may show on top of itself: a passing message, a question, or a secret to copy.

const TOAST_MS = 6000;
const KEPT_TOAST = "toast";
const find = (selector) => document.querySelector(selector);
let toastTimer;

/** Says how something went. A failure names a step to take, so it stays three times as long. */
export function toast(text, failed = false) {
  Object.assign(find("#toast"), { className: failed ? "bad" : "", hidden: false, textContent: text });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (find("#toast").hidden = true), failed ? 3 * TOAST_MS : TOAST_MS);
}

/** Says something on the page that is opened next. */
export function toastOnNextPage(text) {
  sessionStorage.setItem(KEPT_TOAST, text);
}

/** Asks a question, and resolves to whether the answer was yes. Enter and Escape both mean no. */
export function confirmed({ ask, warning, yes }) {
  const dialog = find("#confirm");
  find("#confirm h2").textContent = ask;
  find("#confirm p").textContent = warning;
  find("#confirm [value=yes]").textContent = yes;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

/** Shows a link or a token until the dialog is closed. */
export function reveal(text, secret) {
  const field = find("#secret textarea");
  find("#secret p").textContent = text;
  field.value = secret;
  find("#secret").onclose = () => (field.value = "");
  find("#secret").showModal();
  field.select();
}

/** Copies the text just before a Copy button. `navigator.clipboard` would not exist over plain HTTP. */
function copy(button) {
  const source = button.previousElementSibling;
  if (source.select) source.select();
  else getSelection().selectAllChildren(source);
  button.dataset.outcome = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
  button.focus();
  setTimeout(() => delete button.dataset.outcome, TOAST_MS / 2);
}

document.addEventListener("click", (event) => {
  if (event.target.matches("[data-copy]")) copy(event.target);
  // The second half of a double click must not answer the question that the first half opened.
  else if (event.detail > 1 && event.target.matches("dialog button")) event.preventDefault();
});

if (sessionStorage.getItem(KEPT_TOAST)) toast(sessionStorage.getItem(KEPT_TOAST));
sessionStorage.removeItem(KEPT_TOAST);
