// Copies the report text. Where the browser withholds the clipboard, the text is left selected.
const text = document.querySelector("#report-text pre");
const status = document.getElementById("copied");
document.getElementById("copy").onclick = async () => {
  getSelection().selectAllChildren(text);
  try {
    await navigator.clipboard.writeText(text.textContent);
    status.textContent = "Copied.";
  } catch {
    status.textContent = "Selected. Copy it with the keyboard.";
  }
};
