// A reader's hold on one study: what the node last said of it, the changes on their way there, and undo.

import { api } from "../api.js";

const RETRY_MS = 2000;
const WAITING_POLL_MS = 1000;
const HEARTBEAT_MS = 20_000;
const UNATTENDED = { headers: { "X-Refresh": "1" } }; // such a request keeps no session alive
const [CONFLICT, FIRST_SERVER_ERROR] = [409, 500];

const isPassing = (error) => !error.status || error.status >= FIRST_SERVER_ERROR;
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Emits "change" whenever any of its state has changed. */
export class Session extends EventTarget {
  isAmending = false;
  outage = ""; // why the node cannot be asked just now
  refusal = ""; // why the last change was not kept
  #pending = []; // changes that the node has yet to confirm: functions that alter a review
  #history = [];
  #turn = Promise.resolve();
  #timer;
  #isAttended = true; // since the hold was last renewed; a page that is left alone lets it lapse

  constructor(sheet, mayReview) {
    super();
    Object.assign(this, { sheet, mayReview, path: `/api/studies/${sheet.study.id}/review` });
    this.resultId = sheet.result_id; // the page shows this result's marks, and speaks of no other
    for (const name of ["keydown", "pointerdown", "wheel"]) addEventListener(name, () => (this.#isAttended = true), true);
    addEventListener("beforeunload", (event) => this.isSaving && event.preventDefault());
    addEventListener("pagehide", () => this.sheet.yours && api(`POST ${this.path}/close`, undefined, { keepalive: true }));
    addEventListener("pageshow", (event) => event.persisted && location.reload());
  }

  /** The review as the reader has it, with the changes that are not saved yet. */
  get review() {
    const review = structuredClone(this.sheet.review);
    for (const change of this.#pending) change(review);
    return review;
  }

  get isSaving() {
    return this.#pending.length > 0;
  }

  /** Whether no other reader has the study, and its images can be shown. */
  get isWorkable() {
    const { yours, held_by, scan, state, result_id } = this.sheet;
    const isFree = (yours || !held_by) && state !== "signing";
    return Boolean(this.mayReview && isFree && scan?.ready && result_id === this.resultId);
  }

  /** A signed study changes only once the reader has asked to amend it, so that no stray key does. */
  get canEdit() {
    return this.isWorkable && (this.sheet.state !== "signed" || this.isAmending);
  }

  get canUndo() {
    return this.canEdit && this.#history.length > 0;
  }

  amend() {
    this.isAmending = true;
    this.#changed();
  }

  /** Shows a change at once and saves it. `markId` is where undoing it leads back to. */
  edit(change, markId) {
    this.#history.push({ change, markId, before: this.review });
    this.#save(change);
  }

  /** Takes back the last change, and gives the id of the mark that it was about. */
  undo() {
    const { before, markId } = this.#history.pop();
    this.#save((review) => Object.assign(review, structuredClone(before)));
    return markId;
  }

  /** Resolves when the node has answered every change so far. */
  settled() {
    return this.#turn;
  }

  /** Asks how the study stands, takes it if it is free, and goes on asking. */
  refresh(takeOver = false) {
    return this.#inTurn(async () => {
      const { result_id, revision } = this.sheet;
      await this.#read(takeOver);
      // A change made meanwhile rests on what was shown before.
      const isOvertaken = this.sheet.result_id !== result_id || this.sheet.revision !== revision;
      if (isOvertaken && this.isSaving) this.#dropPending("The review has been changed elsewhere.");
    });
  }

  /** Signs or discards the very revision that the reader was shown. Throws if the node refuses. */
  conclude(action, { result_id, revision }) {
    return this.#inTurn(async () => {
      try {
        this.#adopt(await api(`POST ${this.path}/${action}`, { result_id, revision }));
        this.isAmending = false;
        this.#history = [];
      } catch (error) {
        await this.#read(false);
        throw error;
      }
    });
  }

  /** Has a worker outline what lies at a click, among the nodules that have been added so far. */
  async measure(click) {
    await this.settled();
    return api(`POST ${this.path}/measure`, { result_id: this.resultId, ...click });
  }

  /** One request at a time, so that no answer overtakes another. */
  #inTurn(request) {
    const done = this.#turn.then(request).finally(() => {
      clearTimeout(this.#timer);
      const soon = this.sheet.waiting || this.outage;
      this.#timer = setTimeout(() => this.refresh(), soon ? WAITING_POLL_MS : HEARTBEAT_MS);
      this.#changed();
    });
    this.#turn = done.catch(() => {});
    return done;
  }

  async #read(takeOver) {
    const request = this.mayReview && (this.#isAttended || takeOver)
      ? api(`POST ${this.path}/open`, { take_over: takeOver })
      : api(`GET ${this.path}`, undefined, UNATTENDED);
    try {
      this.#adopt(await request);
      [this.outage, this.#isAttended] = ["", false];
    } catch (error) {
      this.outage = error.message;
    }
  }

  #adopt(sheet) {
    // Undoing across someone else's change would overwrite it.
    if (sheet.revision !== this.sheet.revision || sheet.result_id !== this.sheet.result_id) this.#history = [];
    this.sheet = sheet;
  }

  #save(change) {
    this.refusal = "";
    this.#pending.push(change);
    this.#changed();
    this.#inTurn(() => this.#pending[0] === change && this.#put(change));
  }

  async #put(change) {
    const [result_id, revision] = [this.resultId, this.sheet.revision];
    const review = structuredClone(this.sheet.review);
    change(review);
    for (let isRetry = false; ; isRetry = true) {
      try {
        const saved = await api(`PUT ${this.path}`, { result_id, revision, review });
        this.sheet = { ...this.sheet, ...saved, review, yours: true, state: "open", failure: "" };
        this.outage = "";
        return this.#pending.shift();
      } catch (error) {
        if (!isPassing(error)) return this.#refused(change, error, isRetry && { result_id, revision: revision + 1 });
        this.outage = error.message;
        this.#changed();
        await pause(RETRY_MS);
      }
    }
  }

  /** `ifSaved` is how the study would stand if an earlier try had been saved and only its answer lost. */
  async #refused(change, error, ifSaved) {
    this.outage = "";
    if (error.status !== CONFLICT) {
      const from = this.#history.findIndex((each) => each.change === change);
      if (from >= 0) this.#history.length = from;
      this.refusal = `That change was not made. ${error.message}`;
      return this.#pending.shift();
    }
    await this.#read(false);
    const { yours, result_id, revision } = this.sheet;
    if (yours && result_id === ifSaved.result_id && revision === ifSaved.revision) return this.#put(change);
    this.#dropPending(error.message);
  }

  #dropPending(why) {
    const lost = this.#pending.splice(0).length;
    this.#history = [];
    this.refusal = `${why} Your last ${lost > 1 ? `${lost} changes were` : "change was"} not saved.`;
  }

  #changed() {
    this.dispatchEvent(new Event("change"));
  }
}
