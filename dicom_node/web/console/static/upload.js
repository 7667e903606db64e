import { api } from "./api.js";

const AT_ONCE = 4;
const drop = document.getElementById("drop");
const report = document.getElementById("report");
const [heading, progress, links, problems] = report.children;
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

async function upload(files) {
  if (!files.length) return;
  const studies = new Map(); // what stood in the way of a result when its first file came, by number
  const notTaken = new Map(); // file names, by reason
  const note = (name, reason) => (notTaken.get(reason) ?? notTaken.set(reason, []).get(reason)).push(name);
  let taken = 0;

  const waiting = files.values();
  async function sendSome() {
    for (const file of waiting) {
      try {
        const answer = await api("POST /api/studies", file);
        taken += answer.taken;
        for (const id of answer.study_ids) if (!studies.has(id)) studies.set(id, answer.notes[id]);
        answer.not_taken.forEach(({ name, reason }) => note(name || file.name, reason));
      } catch (error) {
        note(file.name, error.message);
      }
      progress.value += 1;
    }
  }

  heading.textContent = `Sending ${counted(files.length, "file")}…`;
  Object.assign(progress, { max: files.length, value: 0 });
  links.replaceChildren();
  problems.replaceChildren();
  report.hidden = false;
  report.focus();
  drop.inert = true;
  onbeforeunload = (event) => event.preventDefault();
  await Promise.all(Array.from({ length: AT_ONCE }, sendSome));
  // If this is lost, the result only leaves later.
  await Promise.allSettled([...studies.keys()].map((id) => api(`POST /api/studies/${id}/complete`)));
  onbeforeunload = null;
  drop.inert = false;

  heading.textContent = `${counted(taken, "image")} taken`;
  const warn = (...content) => problems.appendChild(make("li")).append(make("span", { className: "dot warn" }), ...content);
  for (const [id, obstacle] of studies) {
    links.append(make("a", { href: `/studies/${id}`, className: "button", textContent: `Open study ${id}` }));
    if (obstacle) warn(make("div", { textContent: `Study ${id}: ${obstacle}` }));
  }
  for (const [reason, names] of notTaken) {
    const row = make("div", { textContent: `${counted(names.length, "file")} not taken. ${reason}` });
    row.append(make("small", { textContent: names.slice(0, 5).join(", ") + (names.length > 5 ? ", …" : "") }));
    warn(row);
  }
}

async function filesIn(entry) {
  if (entry.isFile) return [await new Promise((...settle) => entry.file(...settle))];
  const reader = entry.createReader();
  const entries = [];
  // A folder is read in batches, of which the last is empty.
  for (let batch; (batch = await new Promise((...settle) => reader.readEntries(...settle))).length; ) entries.push(...batch);
  return (await Promise.all(entries.map(filesIn))).flat();
}

drop.addEventListener("change", ({ target }) => {
  upload([...target.files]);
  target.value = "";
});
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", async (event) => {
  event.preventDefault();
  const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  if (!drop.inert) upload((await Promise.all(entries.map(filesIn))).flat());
});
