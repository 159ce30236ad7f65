// <agentkit-chat>, as {% agentkit_chat %} writes it: with its settings and its markup inside.
import { Chat } from "./chat.js";

class AgentkitChat extends HTMLElement {
  #chat = null;
  #connection = null;

  connectedCallback() {
    this.#chat ??= this.#build();
    this.#connection = new AbortController();
    this.#chat.start(this.#connection.signal);
  }

  disconnectedCallback() {
    this.#connection.abort();
  }

  #build() {
    const root = this.attachShadow({ mode: "open" });
    root.append(this.querySelector("template").content.cloneNode(true));
    const chat = new Chat(root, JSON.parse(this.querySelector("script").textContent));
    // A shadow root doesn't wait for its styles, and would be shown bare for a moment.
    Promise.all(Array.from(root.querySelectorAll("link"), loaded)).then(() => chat.reveal());
    return chat;
  }
}

function loaded(link) {
  return new Promise((resolve) => {
    link.addEventListener("load", resolve);
    link.addEventListener("error", resolve);
  });
}

if (!customElements.get("agentkit-chat")) customElements.define("agentkit-chat", AgentkitChat);
