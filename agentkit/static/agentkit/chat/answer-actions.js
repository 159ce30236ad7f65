// Draws what is under an answer: the thumbs, Regenerate, and the form for a comment.
import { button, element } from "./dom.js";
import { iconButton } from "./icons.js";
import { textForm } from "./text-form.js";

const LONGEST_COMMENT = 2000;

export function answerActions({ turn, rating, canRegenerate }, view) {
  const { words, editing } = view;
  const regenerate = () => editing.regenerate(turn);
  const hint = { title: words.say("labels.regenerate_hint"), "data-focus": `regenerate-${turn}` };
  return element(
    "div",
    { class: "answer-actions" },
    ...(rating ? thumbs(turn, rating, view) : []),
    canRegenerate && iconButton("regenerate", words.say("actions.regenerate"), regenerate, hint),
    ...(rating?.value && !rating.isCommenting ? offerToComment(turn, rating, view) : []),
  );
}

export function commentForm({ turn }, { words, ratings, attempt, focusOn }) {
  const ownRatings = ratings(); // the user may have moved to another conversation by the time that it is saved
  const close = () => {
    ownRatings.showComment(turn, false);
    if (form.matches(":focus-within")) focusOn(`comment-${turn}`);
  };
  const form = textForm({
    kind: "comment",
    name: `comment-form-${turn}`,
    label: words.say("labels.comment"),
    text: ownRatings.of(turn).comment,
    longest: LONGEST_COMMENT,
    submitLabel: words.say("actions.send_comment"),
    words,
    cancel: close,
    submit(text) {
      // A comment from before a reload is not in the field, and an empty one must not erase it.
      if (text === ownRatings.of(turn).comment) return close();
      form.ariaBusy = "true";
      const saving = ownRatings.comment(turn, text).finally(() => (form.ariaBusy = "false"));
      attempt(saving.then((isSaved) => isSaved && close()));
    },
  });
  return form;
}

function thumbs(turn, { value, isSaving }, { words, ratings, attempt }) {
  const thumb = (name, label, own) =>
    iconButton(name, label, () => attempt(ratings().toggle(turn, own)), {
      "aria-pressed": String(value === own),
      "aria-busy": isSaving && "true",
      "data-focus": `${name}-${turn}`,
    });
  return [thumb("up", words.say("actions.rate_up"), 1), thumb("down", words.say("actions.rate_down"), -1)];
}

function offerToComment(turn, { comment }, { words, ratings, focusOn }) {
  const open = () => {
    ratings().showComment(turn, true);
    focusOn(`comment-form-${turn}`);
  };
  const label = words.say(comment ? "actions.change_comment" : "actions.add_comment");
  return [
    comment && element("span", { class: "hint" }, words.say("labels.commented")),
    button(label, open, { class: "plain", "data-focus": `comment-${turn}` }),
  ];
}
