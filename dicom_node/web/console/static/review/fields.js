// Reads and fills a form's controls. An empty one stands for null: "as measured", or "unknown".

const typing = new WeakSet();

document.addEventListener("input", ({ target }) => typing.add(target));
for (const name of ["change", "focusout"]) document.addEventListener(name, ({ target }) => typing.delete(target), true);

// The wheel is for scrolling: over a number in focus, a browser would change the number.
document.addEventListener("wheel", ({ target }) => target.matches("input[type=number]") && target.blur());

export function read(control) {
  if (control.type === "checkbox") return control.checked;
  if (control.value === "") return null;
  if (control.type === "number") return control.valueAsNumber;
  return "yesNo" in control.dataset ? control.value === "true" : control.value;
}

/** Leaves a control alone while the reader is typing in it. */
export function fill(control, value, isCorrected = false) {
  control.closest("label").classList.toggle("corrected", isCorrected);
  if (control.type === "checkbox") control.checked = Boolean(value);
  else if (!typing.has(control) && control.value !== `${value ?? ""}`) control.value = value ?? "";
}

/** Calls `changed(control)` for each valid change. An invalid one is explained, and `undone()` puts it back. */
export function listenToForm(form, changed, undone) {
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("keydown", ({ key, target }) => key === "Enter" && target.matches("input") && target.blur());
  form.addEventListener("change", ({ target }) => {
    if (target.checkValidity()) return changed(target);
    undone(`${target.closest("label").firstChild.textContent.trim()}: ${target.validationMessage}`);
  });
}
