// The line under the header that says what is wrong, and what to do about it.
import { button, element, KeyedList } from "./dom.js";

export class Notice {
  #list;

  constructor(container, { words, loginUrl }) {
    this.#list = new KeyedList(container, (problem) =>
      element("p", {}, element("span", {}, words.problem(problem)), remedyFor(problem, words, loginUrl)),
    );
  }

  show(problem) {
    this.#list.show(problem ? [{ key: "problem", kind: problem.kind, values: problem.values }] : []);
  }
}

export function needsRemedy(problem) {
  return problem?.kind === "signed_out" || problem?.kind === "old_page";
}

function remedyFor({ kind }, words, loginUrl) {
  if (kind === "old_page") return button(words.say("actions.reload"), () => location.reload(), { class: "plain" });
  if (kind !== "signed_out") return null;
  const url = new URL(loginUrl, location.href);
  url.searchParams.set("next", url.origin === location.origin ? location.pathname + location.search : location.href);
  return element("a", { href: url }, words.say("actions.sign_in"));
}
