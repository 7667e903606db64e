// Small ways to reach and fill the page. Text is only ever set as text, so no header can become markup.

export const find = (selector, root = document) => root.querySelector(selector);

/** Sets an element's text, unless it has it already: that would cost a layout, and a selection in it. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Shows an element with this text, or hides it if there is none. */
export function showText(element, text) {
  setText(element, text ?? "");
  element.hidden = !text;
}

/** Gives an element one paragraph for each of the lines that has any text. */
export function setLines(element, lines) {
  const texts = lines.filter(Boolean);
  element.hidden = !texts.length;
  if (texts.join("\n") === [...element.children].map((each) => each.textContent).join("\n")) return;
  element.replaceChildren(...texts.map((textContent) => Object.assign(document.createElement("p"), { textContent })));
}

export const fromTemplate = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);

export const counted = (count, noun, plural = `${noun}s`) => `${count} ${count === 1 ? noun : plural}`;

/** Shows a dialog, and gives the value of the button that closed it. */
export function ask(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}
