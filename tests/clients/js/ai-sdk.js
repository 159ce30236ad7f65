import { AbstractChat, DefaultChatTransport } from "ai";

// What `useChat` is made of, with a plain object in place of React's state.
class Chat extends AbstractChat {}

export function connect({ site, conversation, headers }, report, complain) {
  const state = {
    status: "ready",
    messages: [],
    snapshot: (value) => structuredClone(value),
    popMessage: () => state.messages.pop(),
    pushMessage: (message) => state.replaceMessage(state.messages.length, message),
    replaceMessage(index, message) {
      state.messages[index] = structuredClone(message);
      report();
    },
  };
  let output;
  const chat = new Chat({
    id: conversation,
    transport: new DefaultChatTransport({ api: `${site}/api/ai-sdk/`, headers }),
    state,
    onError: complain,
    onData: (part) => part.type === "data-output" && (output = part.data),
    onToolCall: () => complain(new Error("The client was asked to run a tool.")),
  });

  return {
    state: () => ({ messages: chat.messages, output }),
    send: (text) => chat.sendMessage({ text }),
    disconnect: () => chat.stop(),
    rejoin: () => chat.resumeStream(),
    replay: () => chat.regenerate(),
  };
}
