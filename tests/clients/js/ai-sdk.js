export function connect(sdk, { site, conversation, headers }, report, complain) {
  const { AbstractChat, DefaultChatTransport, lastAssistantMessageIsCompleteWithToolCalls } = sdk;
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
  let statuses = 0;
  const ran = [];
  let outputs = []; // what the next client-side tools give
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
    onData(part) {
      if (part.type === "data-output") output = part.data;
      if (part.type === "data-status") statuses += 1;
      report();
    },
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithToolCalls,
    onToolCall({ toolCall: { toolName: tool, toolCallId, input } }) {
      if (!outputs.length) return complain(new Error("The client was asked to run a tool."));
      const { output, error } = outputs.shift();
      ran.push([tool, input]);
      chat.addToolOutput({ tool, toolCallId, ...(error ? { state: "output-error", errorText: error } : { output }) });
    },
  });

  // The SDK posts the outputs by itself, and the promise of the first request doesn't always wait for that.
  async function runningTools(given, begin) {
    outputs = given;
    await begin();
    const isBusy = () => ["submitted", "streaming"].includes(state.status);
    const hasOutputs = () => state.status === "ready" && lastAssistantMessageIsCompleteWithToolCalls(state);
    do await new Promise((resolve) => setTimeout(resolve, 20));
    while (isBusy() || hasOutputs());
  }

  const fromUser = (position) => chat.messages.filter(({ role }) => role === "user").at(position);

  return {
    state: () => ({ messages: chat.messages, output, ran, statuses }),
    // As a page that is opened afresh.
    async load() {
      const response = await fetch(`${options.api}${conversation}/messages/`, { headers });
      const messages = await response.json();
      await sdk.validateUIMessages({ messages });
      chat.messages = messages;
    },
    send: (content) => chat.sendMessage(typeof content === "string" ? { text: content } : { parts: content }),
    sendAndRunTools: (text, given) => runningTools(given, () => chat.sendMessage({ text })),
    editAndRunTools(position, text, given) {
      return runningTools(given, () => this.edit(position, text));
    },
    rejoinAndRunTools: (given) => runningTools(given, () => chat.resumeStream()),
    // Without rejoining: the history says which calls are the client's to run.
    runTools: (given) =>
      runningTools(given, async () => {
        const isOurs = (part) => part.state === "input-available" && !part.providerExecuted;
        for (const { type, toolCallId, input } of chat.lastMessage.parts.filter(isOurs)) {
          const tool = type.replace("tool-", "");
          ran.push([tool, input]);
          await chat.addToolOutput({ tool, toolCallId, output: outputs.shift().output });
        }
      }),
    postOnlyTheNewest() {
      const prepareSendMessagesRequest = ({ id, messages, trigger, messageId, body }) => ({
        body: { ...body, id, messages: messages.slice(-1), trigger, messageId },
      });
      chat.transport = new DefaultChatTransport({ ...options, prepareSendMessagesRequest });
    },
    cutNetwork: () => cutNetwork(),
    disconnect: () => chat.stop(),
    rejoin: () => chat.resumeStream(),
    replay: () => chat.regenerate(),
    onlyRejoin: () => chat.regenerate({ body: { rejoin: true } }),
    // These two take the position of a message among the user's.
    regenerate: (position) => chat.regenerate({ messageId: fromUser(position).id }),
    edit(position, text) {
      const { id, parts } = fromUser(position);
      return chat.sendMessage({ text, files: parts.filter(({ type }) => type === "file"), messageId: id });
    },
  };
}
