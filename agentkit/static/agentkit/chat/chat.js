// Joins the parts of the chat: what the user does goes to the conversation, and what changes there is drawn.
import { Announcer } from "./announcer.js";
import { Api } from "./api.js";
import { ChatList } from "./chat-list.js";
import { Composer, hasTouchKeyboard } from "./composer.js";
import { Editing } from "./editing.js";
import { Log } from "./log.js";
import { Navigation } from "./navigation.js";
import { needsRemedy, Notice } from "./notice.js";
import { OpenCalls } from "./open-calls.js";
import { Problem } from "./problems.js";
import { rowsOf } from "./rows.js";
import { TabStorage } from "./storage.js";
import { Words } from "./words.js";

export class Chat {
  #root;
  #part;
  #words;
  #features;
  #navigation;
  #log;
  #announcer;
  #openCalls;
  #composer;
  #editing;
  #chatList;
  #notice;
  /** What went wrong with the last thing that the user did. */
  #complaint = null;
  #isSendWaiting = false;
  #isDrawPending = false;

  constructor(root, config) {
    const part = (id) => root.getElementById(id);
    const api = new Api(config);
    const words = new Words(config);
    const storage = new TabStorage(config.scope);
    const complain = (problem) => this.#complain(problem);
    const focusOn = (name) => this.#focusOn(name);
    this.#composer = new Composer(part, {
      words,
      storage,
      complain,
      limits: config.limits,
      send: (text, files) => this.#send(text, files),
    });
    this.#editing = new Editing({
      complain,
      focusOn,
      composer: this.#composer,
      limits: config.limits,
      conversation: () => this.#conversation,
      onSend: () => this.#sent(),
    });
    const view = {
      words,
      focusOn,
      editing: this.#editing,
      ratings: () => this.#conversation.ratings,
      attempt: (action) => this.#attempt(action),
      fileUrl: (id) => api.url(`attachments/${id}/`),
      resend: (key) => this.#conversation.outbox.send(key),
      retry: (turnId) => this.#attempt(this.#conversation.retry(turnId)),
    };
    this.#root = root;
    this.#part = part;
    this.#words = words;
    this.#features = config.features;
    this.#navigation = new Navigation({
      scope: config.scope,
      api,
      storage,
      onChange: () => this.#drawSoon(),
      onMove: () => this.#moved(),
      isWriting: () => !this.#composer.isEmpty || Boolean(root.querySelector(".text-form")),
    });
    this.#log = new Log(part, view);
    this.#announcer = new Announcer(part("announcements"), view);
    this.#notice = new Notice(part("notice"), { words, loginUrl: config.loginUrl });
    this.#openCalls = new OpenCalls(part("open-calls"), { words, decide: (...decision) => this.#decide(...decision) });
    this.#chatList = new ChatList(part, {
      api,
      words,
      complain,
      currentId: () => this.#conversation?.id,
      choose: (id) => this.#choose(id),
    });
    part("new-chat").addEventListener("click", () => this.#choose(null));
    part("stop").addEventListener("click", () => this.#attempt(this.#conversation.stop()));
    part("earlier").addEventListener("click", () => this.#attempt(this.#conversation.loadEarlierTurns()));
  }

  /** Runs until the signal is aborted. */
  start(signal) {
    this.#navigation.start(signal);
  }

  reveal() {
    this.#part("frame").hidden = false;
    this.#composer.fitToText();
  }

  get #conversation() {
    return this.#navigation.current;
  }

  #send(text, files) {
    if (!this.#conversation) {
      this.#isSendWaiting = !this.#navigation.problem;
      return false;
    }
    this.#conversation.send(text, files);
    this.#sent();
    return true;
  }

  #sent() {
    this.#complain(null);
    this.#log.goToEnd();
  }

  async #decide(callId, action, body) {
    this.#complain(null);
    try {
      await this.#conversation.decide(callId, action, body);
    } catch (problem) {
      if (needsRemedy(problem)) this.#complain(problem);
      throw problem;
    }
  }

  #choose(id) {
    this.#chatList.close();
    this.#navigation.go(id);
    this.#focusForNextStep();
  }

  #moved() {
    this.#complaint = null;
    this.#chatList.close();
    this.#announcer.reset();
    this.#log.goToEnd();
    if (this.#isSendWaiting) this.#composer.submit();
    this.#isSendWaiting = false;
    this.#drawSoon();
  }

  #attempt(action) {
    this.#complain(null);
    action.catch((problem) => this.#complain(problem));
  }

  #complain(problem) {
    if (problem && !(problem instanceof Problem)) throw problem;
    this.#complaint = problem;
    this.#drawSoon();
  }

  #drawSoon() {
    if (this.#isDrawPending) return;
    this.#isDrawPending = true;
    requestAnimationFrame(() => {
      this.#isDrawPending = false;
      this.#draw();
    });
  }

  #draw() {
    this.#editing.closeIfTooLate();
    if (this.#conversation?.transcript.isGone) this.#leaveLostConversation();
    // After a failure the wait may be long, and by then the user may be writing more.
    if (this.#navigation.problem) this.#isSendWaiting = false;
    const conversation = this.#conversation;
    const state = conversation?.transcript.state;
    const allRows = conversation ? rowsOf(conversation, this.#features) : [];
    const rows = allRows.filter((row) => !row.isReplaced);
    const problem = this.#problem();
    const focused = this.#root.activeElement;

    this.#notice.show(problem);
    this.#showSpeaker(state);
    this.#openCalls.show(state);
    this.#part("stop").hidden = !conversation?.canStop;
    this.#part("stop").ariaBusy = String(Boolean(conversation?.isStopping));
    this.#log.show(rows, {
      isLoading: !conversation?.isLoaded && !rows.length && !problem,
      isEmpty: Boolean(conversation?.isLoaded) && !rows.length,
      hasEarlierTurns: Boolean(state) && conversation.transcript.hasEarlierTurns,
    });
    if (conversation?.isLoaded) this.#announcer.update(allRows, state?.calls ?? []);
    else this.#announcer.reset();

    // A button that has done its job is gone, and a keyboard would have to start again from the top of the page.
    if (focused === this.#part("earlier") && focused.hidden) this.#part("log").focus();
    else if (focused && (!focused.isConnected || focused.hidden)) {
      if (!this.#log.focus(focused.dataset.focus, { preventScroll: true })) this.#focusForNextStep();
    }
  }

  /** Draws at once, since a phone opens its keyboard only for a focus that is given during the user's tap. */
  #focusOn(name) {
    this.#root.activeElement?.blur();
    this.#draw();
    if (!this.#log.focus(name)) this.#focusForNextStep();
  }

  #leaveLostConversation() {
    const { messages } = this.#conversation.outbox;
    this.#navigation.replace(null);
    for (const message of messages.splice(0).reverse()) this.#composer.restore(message);
    this.#complaint = new Problem("gone");
  }

  #problem() {
    const conversation = this.#conversation;
    const messages = conversation?.outbox.messages ?? [];
    const toRemedy = messages.map(({ problem }) => problem).find(needsRemedy);
    const ofSending = messages.find(({ status, problem }) => status === "sending" && problem)?.problem;
    const ofReading = conversation ? conversation.connectionProblem : this.#navigation.problem;
    // These two are being tried again, so unless the user can do something about it, that is all they need to know.
    const retried = ofReading ?? ofSending;
    const isForUser = ["signed_out", "forbidden", "offline"].includes(retried?.kind);
    return this.#complaint ?? toRemedy ?? (retried && (isForUser ? retried : new Problem("reconnecting")));
  }

  #showSpeaker(state) {
    const speaker = state?.held_by != null ? "held" : state?.waits_for_person ? "waiting" : "agent";
    const text = this.#words.say(`speakers.${speaker}`, { name: state?.held_by });
    const line = this.#part("speaker");
    line.dataset.speaker = speaker;
    if (line.textContent !== text) line.textContent = text;
  }

  /** On a phone, focusing the composer would cover the messages with a keyboard. */
  #focusForNextStep() {
    if (hasTouchKeyboard()) this.#part("log").focus();
    else this.#composer.focus();
  }
}
