// Signing: the last look at what will be sent, and the way on to the next study.

import { toast, toastOnNextPage } from "../dialogs.js";
import { ask, counted, find, setLines, setText } from "./dom.js";
import { itemsOf } from "./items.js";

const dialog = find("#signing");

// A PACS that opened this page shows the same patient beside it, so the page must not move on to another.
const staysOnStudy = new URLSearchParams(location.search).has("linked");

function tally(items) {
  const count = (state, ...origins) => items.filter((each) => each.state === state && origins.includes(each.origin)).length;
  const accepted = count("accepted", "cad", "opacity", "rejected-earlier");
  return `${counted(accepted, "mark")} accepted, ${count("rejected", "cad", "opacity")} rejected, ${counted(count("accepted", "reader"), "nodule")} added.`;
}

function whenConcluded(session) {
  return new Promise((resolve) => {
    const look = () => (session.sheet.state === "signing" ? session.addEventListener("change", look, { once: true }) : resolve());
    look();
  });
}

/** Signs after a confirmation. If something keeps the review from being signed, says so and goes to that mark. */
export async function sign(session, select) {
  await session.settled();
  const { sheet } = session;
  if (!session.canEdit) return;
  const [problem] = sheet.draft.problems;
  if (problem?.mark) select(problem.mark);
  const whyNot = sheet.obstacle || problem?.message || sheet.waiting;
  if (whyNot) return toast(`It cannot be signed yet. ${whyNot}`, true);
  setText(find("#tally"), tally(itemsOf(sheet.draft, sheet.review)));
  setLines(find("#impression"), sheet.draft.findings.report_text.impression.split("\n"));
  if ((await ask(dialog)) !== "sign") return;
  await session.conclude("sign", sheet);
  await whenConcluded(session);
  if (session.sheet.state !== "signed" || staysOnStudy) return;
  toastOnNextPage(`The study of ${find("#signed-for").textContent} is signed.`);
  location.assign("/review/next");
}
