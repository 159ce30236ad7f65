export function connect({ AbstractChat, DefaultChatTransport }, { site, conversation, headers }, report, complain) {
  // What `useChat` is made of, with a plain object in place of React's state.
  class Chat extends AbstractChat {}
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
  let output, cutNetwork;
  async function breakableFetch(...request) {
    const response = await fetch(...request);
    const start = (controller) => void (cutNetwork = () => controller.error(new TypeError("network error")));
    return new Response(response.body?.pipeThrough(new TransformStream({ start })), response);
  }
  const options = { api: `${site}/api/ai-sdk/`, headers, fetch: breakableFetch };
  const chat = new Chat({
    id: conversation,
    transport: new DefaultChatTransport(options),
    state,
    onError: complain,
    onData: (part) => part.type === "data-output" && (output = part.data),
    onToolCall: () => complain(new Error("The client was asked to run a tool.")),
  });

  return {
    state: () => ({ messages: chat.messages, output }),
    send: (content) => chat.sendMessage(typeof content === "string" ? { text: content } : { parts: content }),
    postOnlyTheNewest() {
      const prepareSendMessagesRequest = ({ id, messages }) => ({ body: { id, messages: messages.slice(-1) } });
      chat.transport = new DefaultChatTransport({ ...options, prepareSendMessagesRequest });
    },
    cutNetwork: () => cutNetwork(),
    disconnect: () => chat.stop(),
    rejoin: () => chat.resumeStream(),
    replay: () => chat.regenerate(),
  };
}
