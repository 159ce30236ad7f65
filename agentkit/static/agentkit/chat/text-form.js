// A small form in the log, for an edit or a comment. Enter sends it as in the composer, and Escape cancels it.
import { isComposing, isSendKey, tidied } from "./composer.js";
import { button, element } from "./dom.js";

/** `name` is the field's, for `focusOn`. `extra` goes under the field, and `hint` is read out with it. */
export function textForm({ kind, name, label, text, longest, extra, hint, submitLabel, words, ...on }) {
  const hintId = hint && `${name}-hint`;
  const attributes = { rows: 3, dir: "auto", maxlength: longest, "aria-describedby": hintId, "data-focus": name };
  const field = element("textarea", attributes);
  field.value = text;
  const form = element(
    "form",
    { class: `text-form ${kind}` },
    element("label", { class: "field" }, element("span", { class: "label" }, label), field),
    extra,
    hint && element("p", { class: "hint", id: hintId }, hint),
    element(
      "div",
      { class: "actions" },
      button(words.say("actions.cancel"), on.cancel),
      element("button", { class: "primary" }, submitLabel),
    ),
  );
  field.addEventListener("input", () => on.input?.(field.value));
  form.addEventListener("keydown", (event) => {
    if (event.key === "Escape" && !isComposing(event)) {
      event.preventDefault(); // or it would also close a dialog that the chat is in
      on.cancel();
    } else if (event.target === field && isSendKey(event)) {
      event.preventDefault();
      if (!event.repeat) form.requestSubmit(); // the Enter that opened the form may still be down
    }
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    on.submit(tidied(field.value));
  });
  return form;
}
