// Draws one row of the log. `view`, which chat.js makes, has the `words` and all that a row's buttons do.
import { answerActions, commentForm } from "./answer-actions.js";
import { OUTWARD, button, element } from "./dom.js";
import { iconButton } from "./icons.js";
import { markdown } from "./markdown.js";
import { textForm } from "./text-form.js";

const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const ADDRESS = /(https?:\/\/[^\s<>"]*[^\s<>"'.,;:!?)])/; // without the marks of the sentence around it

export function drawRow(row, view) {
  return { message, editor, answerActions, commentForm, step, output, hands, ending, working }[row.kind](row, view);
}

export function speakerOf({ from, author }, words) {
  return author || words.say(`speakers.${from}`);
}

/** What people write is shown as they typed it, since Markdown would take the stars out of "2*3*4". */
export function bodyOf({ from, text }) {
  if (from === "agent") return markdown(text);
  const linked = (part, index) => (index % 2 ? element("a", { href: part, ...OUTWARD }, part) : part);
  return element("p", { class: "verbatim" }, ...(from === "staff" ? text.split(ADDRESS).map(linked) : [text]));
}

function message(row, view) {
  const { from, text, files, delivery } = row;
  return element(
    "div",
    { class: `message from-${from}`, "data-delivery": delivery, "aria-busy": row.isDraft && "true" },
    byline(row, view.words),
    files.length > 0 && element("div", { class: "files" }, ...files.map((file) => fileLink(file, view))),
    text && element("div", { class: "bubble", dir: "auto" }, bodyOf(row)),
    delivery && deliveryNote(row, view),
    row.turnToEdit && editButton(row.turnToEdit, view),
  );
}

function editButton(turn, { words, editing }) {
  const open = () => editing.open(turn);
  return iconButton("edit", words.say("actions.edit_message"), open, { "data-focus": `edit-${turn}` });
}

function editor({ turn, files }, view) {
  const { words, editing } = view;
  return textForm({
    kind: "editor",
    name: `editor-${turn}`,
    label: words.say("labels.editor"),
    text: editing.text,
    extra: files.length > 0 && element("div", { class: "files" }, ...files.map((file) => fileLink(file, view))),
    hint: words.say("labels.edit_hint"),
    submitLabel: words.say("actions.send_edit"),
    words,
    input: (text) => (editing.text = text),
    cancel: () => editing.cancel(turn),
    submit: (text) => editing.submit(turn, text),
  });
}

/** A screen reader is always told who speaks. The eye can tell by the side and the colour. */
function byline(row, words) {
  return element(
    "div",
    { class: row.isFirst && row.from !== "user" ? "byline" : "byline unseen" },
    element("bdi", {}, speakerOf(row, words)),
    row.from === "staff" && element("span", { class: "badge" }, words.say("speakers.staff")),
    row.time && element("time", { datetime: row.time }, words.time(row.time)),
  );
}

function fileLink({ id, name, media_type: type }, { fileUrl }) {
  if (!id) return element("span", { class: "file" }, name);
  const link = { href: fileUrl(id), download: name };
  if (!PICTURES.includes(type)) return element("a", { ...link, class: "file" }, name);
  return element("a", link, element("img", { loading: "lazy", src: link.href, alt: name }));
}

function deliveryNote(row, { words, resend, editing }) {
  return element(
    "div",
    { class: "delivery" },
    element("span", {}, words.say(`delivery.${row.delivery}`), row.problem && ` ${words.problem(row.problem)}`),
    row.canResend && button(words.say("actions.retry"), () => resend(row.key), { class: "plain" }),
    row.canEdit && button(words.say("actions.edit"), () => editing.takeBack(row.key), { class: "plain" }),
  );
}

export function step({ name, state }, { words }) {
  return element(
    "div",
    { class: "step", "data-state": state },
    element("span", { class: "mark", "aria-hidden": "true" }),
    element("span", {}, element("bdi", {}, words.tool(name)), " · ", words.say(`steps.${state}`)),
  );
}

/** The server gives a source a `url` only if that is safe as a link. */
function output({ files, sources }, view) {
  const item = ({ title, url }) =>
    element("li", { dir: "auto" }, url ? element("a", { href: url, title: url, ...OUTWARD }, title) : title);
  const label = view.words.say("labels.sources");
  return element(
    "div",
    { class: "output" },
    files.length > 0 && element("div", { class: "files" }, ...files.map((file) => fileLink(file, view))),
    sources.length > 0 && element("p", { "aria-hidden": "true" }, label),
    sources.length > 0 && element("ul", { "aria-label": label }, ...sources.map(item)),
  );
}

function hands({ change, author }, { words }) {
  return element(
    "p",
    { class: "hands" },
    words.say(`hands.${change}`, { name: author || words.say("speakers.staff") }),
  );
}

function ending({ turn, reason, rejection, left, canRetry }, { words, retry }) {
  const line = ({ fate, name, detail }) =>
    element(
      "p",
      { "data-fate": fate },
      element("strong", {}, words.say(`endings.${fate}`, { step: words.tool(name) })),
      detail && element("span", { class: "detail", dir: "auto" }, ` ${detail}`),
    );
  return element(
    "div",
    { class: "ending" },
    element("p", { dir: "auto" }, rejection ?? words.say(`endings.${reason}`)),
    ...left.map(line),
    canRetry && button(words.say("actions.retry"), () => retry(turn)),
  );
}

function working(row, { words }) {
  const dots = [1, 2, 3].map(() => element("span"));
  return element("div", { class: "working", role: "img", "aria-label": words.say("speakers.working") }, ...dots);
}
