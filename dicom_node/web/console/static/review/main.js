// The review page: joins the session, the viewer and the panel beside it.

import { confirmed, toast, toastOnNextPage } from "../dialogs.js";
import { addNodule } from "./adding.js";
import { ask, find, showText } from "./dom.js";
import { listenToEditor, showEditor } from "./editor.js";
import { itemsOf, judge, outlinesOf, pairsOf } from "./items.js";
import { listenToKeys } from "./keys.js";
import { listenToList, showList } from "./list.js";
import { Loader } from "./loader.js";
import { neededSlices } from "./needs.js";
import { showNotices } from "./notices.js";
import { listenToPointer } from "./pointer.js";
import { listenToReport, showReport } from "./report.js";
import { Session } from "./session.js";
import { sign } from "./signing.js";
import { connectToolbar } from "./toolbar.js";
import { Viewer } from "./viewer.js";

const TOOL_HINTS = { add: "Click the nodule, in any plane of the current scan.", ruler: "Drag to measure.", measuring: "Adding a nodule…" };
const DISCARD = {
  ask: "Let the signed result stand?",
  warning: "What has not been signed is dropped. The signed result stays as it is.",
  yes: "Drop it",
};

const opened = JSON.parse(find("#sheet").textContent);
const session = new Session(opened.sheet, opened.mayReview);
const viewer = opened.sheet.geometry && new Viewer(find("#panes"), opened.sheet.geometry, opened.sheet.study.study_date);
let [items, selectedId, tool, imageProblem] = [[], null, "", ""];

const selected = () => items.find((each) => each.id === selectedId);
const identity = ({ result_id, study, birth_date, sex }) =>
  JSON.stringify([result_id, study.patient_name, study.patient_id, birth_date, sex]);
const scanState = (scan) => session.sheet[scan === viewer.current ? "scan" : "prior"];

const loader = new Loader({
  wanted: () => neededSlices(viewer, pairsOf(items), items.map((each) => each.centreMm), (scan) => scanState(scan)?.ready),
  url: (scan, first, count) =>
    `${session.path}/slices?${new URLSearchParams({ result_id: session.resultId, scan: scan.name, first, count })}`,
  arrived(scan, first, count) {
    viewer.arrived(scan, first, count);
    if (imageProblem) showNotices(session, (imageProblem = ""));
  },
  failed(problem) {
    imageProblem = `Some images could not be loaded. ${problem}`;
    session.refresh();
  },
});

function show() {
  if (identity(session.sheet) !== identity(opened.sheet)) {
    if (viewer) toastOnNextPage(`The study has changed, and this is how it stands now. ${session.refusal}`);
    return location.reload();
  }
  showNotices(session, imageProblem);
  if (!viewer) return;
  const { canEdit, sheet } = session;
  items = itemsOf(sheet.draft, session.review);
  if (!canEdit && tool === "add") tool = "";
  const unavailable = [viewer.current, viewer.prior].filter((scan) => scan && scanState(scan)?.problem);
  if (unavailable.length !== viewer.unavailable.length) viewer.set({ unavailable });
  loader.resume();
  showList(items, selected());
  showEditor(selected(), session, Boolean(viewer.prior));
  showReport(session);
  viewer.setMarks(outlinesOf(items, sheet.draft.priors, selected()), pairsOf(items));
  const canJudge = canEdit && selected();
  const enabled = { accept: canJudge, reject: canJudge, add: canEdit, sign: canEdit, undo: session.canUndo };
  for (const [name, is] of Object.entries(enabled)) find(`[data-action=${name}]`).disabled = !is;
  for (const name of ["add", "ruler"]) find(`[data-action=${name}]`).ariaPressed = tool === name;
  find("[data-action=sign]").classList.toggle("primary", canEdit && items.every((each) => each.state !== "undecided"));
  find("#panes").dataset.tool = tool;
  showText(find("#tool-hint"), TOOL_HINTS[tool]);
}

function select(id) {
  selectedId = id;
  const item = selected();
  loader.yieldToView();
  if (item) viewer.visit(item.centreMm, item.diameterMm);
  show();
}

function step(by) {
  if (items.length) select(items.at((Math.max(items.indexOf(selected()), -by) + by) % items.length).id);
}

/** Gives the selected item a verdict, and moves on to the next that has none. */
function giveVerdict(verdict) {
  const item = selected();
  const place = items.indexOf(item);
  const next = [...items.slice(place + 1), ...items.slice(0, place)].find((each) => each.state === "undecided");
  session.edit(judge(item, verdict), item.id);
  if (next) select(next.id);
}

function take(name) {
  if (tool === "measuring") return;
  tool = tool === name ? "" : name;
  if (viewer.ruler) viewer.set({ ruler: null });
  show();
}

async function clicked(pane, pointMm) {
  const isCurrent = pane.scan === viewer.current;
  const outline = viewer.outlineAt(pane, pointMm);
  viewer.point(pane, pointMm);
  if (tool === "add" && isCurrent) {
    if (pane.scan.huAt(pointMm) === undefined) throw new Error("There is no image at that place.");
    take("measuring");
    const id = await addNodule(session, pointMm).finally(() => (tool = ""));
    if (id) return select(id);
  } else if (isCurrent && outline) {
    selectedId = outline;
  }
  show();
}

const ACTIONS = {
  accept: () => giveVerdict("accepted"),
  reject: () => giveVerdict("rejected"),
  previous: () => step(-1),
  next: () => step(1),
  back: () => select(selectedId),
  undo: () => select(session.undo() ?? selectedId),
  add: () => take("add"),
  ruler: () => take("ruler"),
  cancel: () => take(""),
  sign: () => (tool === "measuring" ? toast("Wait until the nodule has been measured.") : sign(session, select)),
  amend: () => session.amend(),
  retry: () => session.refresh(),
  "take-over": () => session.refresh(true),
  discard: async (shown = session.sheet) => (await confirmed(DISCARD)) && session.conclude("discard", shown),
  help: () => ask(find("#help")),
};

/** Runs what the reader asked for, and says so if it fails. */
async function attempt(action) {
  try {
    await action();
  } catch (error) {
    toast(error.message, true);
    show();
  }
}

document.addEventListener("click", ({ target, detail: clicks }) => {
  const name = target.closest("[data-action]")?.dataset.action;
  const isSecondVerdict = clicks > 1 && ["accept", "reject"].includes(name); // of a double click, on an unseen mark
  if (name && !isSecondVerdict) attempt(ACTIONS[name]);
});
session.addEventListener("change", show);

if (viewer) {
  connectToolbar(viewer);
  listenToList(select);
  listenToEditor(session, show);
  listenToReport(session, show);
  listenToPointer(viewer, { tool: () => tool, clicked: (pane, pointMm) => attempt(() => clicked(pane, pointMm)) });
  listenToKeys((steps) => viewer.scroll(viewer.panes.find((pane) => pane.planeName === viewer.largePlane), steps));
  items = itemsOf(session.sheet.draft, session.review);
  select((items.find((each) => each.state === "undecided") ?? items[0])?.id);
  viewer.addEventListener("change", () => loader.resume());
} else {
  show();
}
session.refresh();
