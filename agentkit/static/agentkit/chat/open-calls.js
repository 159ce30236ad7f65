// Above the composer: what waits for the user to confirm or answer, and what goes on in the background.
import { answerField } from "./answer-fields.js";
import { button, element, KeyedList } from "./dom.js";
import { step } from "./row-elements.js";
import { stateOfOpen } from "./steps.js";
import { readable } from "./words.js";

const SKIPPED = "The user chose not to answer."; // for the model, so never translated

export class OpenCalls {
  #list;
  #words;
  #decide;

  /** `decide(callId, action, body)` sends a decision, and throws a Problem if that fails. */
  constructor(container, { words, decide }) {
    this.#words = words;
    this.#decide = decide;
    this.#list = new KeyedList(container, (item) => this.#draw(item));
  }

  show(state) {
    const calls = (state?.calls ?? []).map((call) => ({ ...call, key: call.id, state: stateOfOpen(call) }));
    const isForUser = (call) => call.state === "needs_confirmation" || call.state === "needs_answer";
    const items = [...calls.filter(isForUser), ...calls.filter((call) => call.background && !isForUser(call))];
    if (state?.waits_for_person)
      items.push({ key: `person-${state.person_request}`, id: state.person_request, state: "person" });
    this.#list.show(items);
  }

  #draw(call) {
    const form = element("form");
    const complaint = element("p", { class: "complaint", role: "alert" });
    const decide = async (action, body) => {
      if (form.ariaBusy === "true") return;
      form.ariaBusy = "true";
      complaint.replaceChildren();
      try {
        await this.#decide(call.id, action, body);
      } catch (problem) {
        complaint.append(this.#words.problem(problem), ...validatorsWords(problem));
      } finally {
        form.ariaBusy = "false";
      }
    };
    if (call.state === "needs_confirmation") this.#confirmation(form, call, decide);
    else if (call.state === "needs_answer") this.#question(form, call, decide);
    else this.#background(form, call, decide);
    (form.querySelector(".actions") ?? form).append(complaint);
    return form;
  }

  #confirmation(form, call, decide) {
    const words = this.#words;
    form.className = "card";
    form.append(
      element("h3", {}, words.say("labels.confirmation")),
      element("p", { class: "verbatim", dir: "auto" }, call.summary || words.tool(call.name)),
      this.#value(call.arguments ?? {}),
      element(
        "div",
        { class: "actions" },
        button(words.say("actions.confirm"), () => decide("approve"), { class: "primary" }),
        button(words.say("actions.decline"), () => decide("deny")),
      ),
    );
  }

  #question(form, call, decide) {
    const words = this.#words;
    const field = answerField(call.expects, words);
    form.className = "card question";
    form.append(
      element("h3", {}, words.say("labels.question")),
      element("p", { class: "verbatim", dir: "auto" }, call.prompt || words.tool(call.name)),
      field.node,
      element(
        "div",
        { class: "actions" },
        element("button", { class: "primary" }, words.say("actions.answer")),
        button(words.say("actions.skip"), () => decide("resolve", { error: SKIPPED })),
      ),
    );
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      decide("resolve", { result: field.read() });
    });
  }

  #background(form, call, decide) {
    const words = this.#words;
    const cancel = () => decide("cancel");
    form.className = "ongoing";
    if (call.state === "person") {
      const mark = element("span", { class: "mark", "aria-hidden": "true" });
      form.append(element("div", { class: "step", "data-state": "needs_staff" }, mark, words.say("speakers.waiting")));
      if (call.id) form.append(button(words.say("actions.stop_waiting"), cancel, { class: "plain" }));
      return;
    }
    form.append(step(call, { words }));
    if (call.status !== "running") {
      const label = words.say("actions.cancel_step", { step: words.tool(call.name) });
      form.append(button(words.say("actions.cancel"), cancel, { class: "plain", "aria-label": label }));
    }
  }

  /** All of it, since this is what the user agrees to. */
  #value(value) {
    if (value === null) return "—";
    if (typeof value === "boolean") return this.#words.say(value ? "actions.yes" : "actions.no");
    if (typeof value !== "object") return String(value);
    if (Array.isArray(value)) return element("ul", {}, ...value.map((each) => element("li", {}, this.#value(each))));
    const pair = ([name, each]) => [
      element("dt", {}, readable(name)),
      element("dd", { dir: "auto" }, this.#value(each)),
    ];
    return element("dl", {}, ...Object.entries(value).flatMap(pair));
  }
}

/** Of the reasons that an answer was refused, only those from the project's own validators are written for people. */
function validatorsWords(problem) {
  return Array.from(String(problem.body?.result ?? "").matchAll(/Value error, ([^;]+)/g), (found) => ` ${found[1]}`);
}
