// The list of earlier conversations, which takes the place of the current one while it is open.
import { button, element, KeyedList } from "./dom.js";

export class ChatList {
  #part;
  #options;
  #list;
  #chats = [];
  #cursor = null;
  #latestRequest = null;

  /** `options` has the `api`, the `words`, `currentId()`, `choose(id)` and `complain(problem)`. */
  constructor(part, options) {
    this.#part = part;
    this.#options = options;
    this.#list = new KeyedList(part("chat-list"), (chat) => this.#draw(chat));
    part("show-chats").addEventListener("click", () => (this.isOpen ? this.close() : this.#open()));
    part("more-chats").addEventListener("click", () => this.#load());
    part("frame").addEventListener("keydown", (event) => {
      if (event.key !== "Escape" || !this.isOpen) return;
      event.preventDefault(); // or a dialog around the chat would close too
      this.close();
      part("show-chats").focus();
    });
  }

  get isOpen() {
    return !this.#part("chats").hidden;
  }

  close() {
    this.#setOpen(false);
  }

  #open() {
    this.#chats = [];
    this.#cursor = null;
    this.#list.show([]);
    this.#part("no-chats").hidden = true;
    this.#part("more-chats").hidden = true;
    this.#setOpen(true);
    this.#part("chats").focus();
    this.#load();
  }

  #setOpen(isOpen) {
    this.#part("chats").hidden = !isOpen;
    this.#part("current").hidden = isOpen;
    this.#part("show-chats").ariaExpanded = String(isOpen);
  }

  async #load() {
    const { api, currentId, complain } = this.#options;
    const request = (this.#latestRequest = api.conversations({ cursor: this.#cursor }));
    let page;
    try {
      page = await request;
    } catch (problem) {
      this.#part("more-chats").hidden = false; // which tries again
      return complain(problem);
    }
    if (request !== this.#latestRequest) return;
    complain(null);
    const firstNew = this.#chats.length;
    this.#chats.push(...page.results.map((chat) => ({ ...chat, key: chat.id, isCurrent: chat.id === currentId() })));
    this.#cursor = page.cursor;
    this.#list.show(this.#chats);
    this.#part("no-chats").hidden = this.#chats.length > 0;
    this.#part("more-chats").hidden = !page.cursor;
    if (firstNew) this.#part("chat-list").children[firstNew]?.firstChild.focus();
  }

  #draw({ id, title, created_at: time, isCurrent }) {
    const { words, choose } = this.#options;
    const row = button(element("bdi", {}, title || words.say("labels.untitled")), () => choose(id), {
      "aria-current": isCurrent && "true",
    });
    row.append(element("time", { datetime: time }, words.time(time)));
    return element("li", {}, row);
  }
}
