// Tells a screen reader what is new: each message once, when it is finished, and nothing that was there already.
import { element } from "./dom.js";
import { bodyOf, drawRow, speakerOf } from "./row-elements.js";
import { stateOfOpen } from "./steps.js";

const KEPT = 10;

export class Announcer {
  #region;
  #view;
  #told = null;

  constructor(region, view) {
    this.#region = region;
    this.#view = view;
  }

  /** For another conversation, whose history is no news. */
  reset() {
    this.#told = null;
    this.#region.replaceChildren();
  }

  update(rows, openCalls) {
    const news = new Map();
    for (const row of rows.filter(isWorthTelling)) {
      news.set(`${row.key} ${row.delivery} ${row.left?.length}`, () => this.#textOfRow(row));
    }
    for (const call of openCalls) {
      if (stateOfOpen(call).startsWith("needs_"))
        news.set(`${call.id} ${stateOfOpen(call)}`, () => this.#textOfCall(call));
    }
    // What comes before the first row that was told has been paged in from the past.
    const keys = [...news.keys()];
    const start = this.#told ? keys.findIndex((key) => this.#told.has(key)) : keys.length;
    for (const key of keys.slice(Math.max(start, 0))) {
      if (!this.#told.has(key)) this.#region.append(element("p", {}, news.get(key)()));
    }
    this.#told = new Set(keys);
    while (this.#region.children.length > KEPT) this.#region.firstChild.remove();
  }

  #textOfRow(row) {
    const { words } = this.#view;
    if (row.kind === "message" && row.from !== "user") {
      const body = bodyOf(row);
      for (const lineBreak of body.querySelectorAll("br")) lineBreak.replaceWith(" ");
      return `${speakerOf(row, words)}: ${body.textContent}`;
    }
    if (row.kind === "output")
      return row.files.map(({ name }) => words.say("labels.new_file", { name })).join(" ");
    const drawn = drawRow(row, this.#view);
    const parts = drawn.querySelectorAll(".ending > p, .delivery > span");
    return parts.length ? Array.from(parts, (part) => part.textContent).join(" ") : drawn.textContent;
  }

  #textOfCall(call) {
    const { words } = this.#view;
    return `${words.say(`steps.${stateOfOpen(call)}`)}: ${call.prompt || call.summary || words.tool(call.name)}`;
  }
}

function isWorthTelling(row) {
  if (row.kind === "output") return row.files.length > 0;
  if (row.kind !== "message") return row.kind === "hands" || row.kind === "ending";
  return row.from === "user" ? Boolean(row.canEdit) : !row.isDraft;
}
