export function connect({ HttpAgent }, { site, conversation, headers }, report, complain) {
  const options = { url: `${site}/api/ag-ui/`, threadId: conversation, headers };
  let agent = new HttpAgent(options);
  const seen = { custom: [], ran: [], statuses: 0 };
  const subscriber = {
    onMessagesChanged: () => void report(),
    onCustomEvent({ event }) {
      seen.custom.push(event);
      if (event.name === "status") seen.statuses += 1;
      report();
    },
    onRunFinishedEvent: ({ event }) => void Object.assign(seen, { outcome: event.outcome?.type, output: event.result }),
    // The client reports its own disconnection as an error.
    onRunErrorEvent: ({ event }) => void (event.code === "abort" || complain(event)),
  };
  agent.subscribe(subscriber);

  const fromUser = (position) => agent.messages.filter(({ role }) => role === "user").at(position);

  function runAgainFrom(message, changes, forwardedProps = {}) {
    agent.setMessages([...agent.messages.slice(0, agent.messages.indexOf(message)), { ...message, ...changes }]);
    const resume = agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "cancelled" }));
    return agent.runAgent({ resume, forwardedProps });
  }

  return {
    state: () => ({ messages: agent.messages, interrupts: agent.pendingInterrupts, ...seen }),
    // As a page that is opened afresh.
    async load() {
      const response = await fetch(`${options.url}${conversation}/messages/`, { headers });
      agent = new HttpAgent({ ...options, initialMessages: await response.json() });
      agent.subscribe(subscriber);
    },
    send(content) {
      agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
      return agent.runAgent();
    },
    async sendAndRunTools(content, outputs) {
      await this.send(content);
      await this.runTools(outputs);
    },
    async editAndRunTools(position, text, outputs) {
      await this.edit(position, text);
      await this.runTools(outputs);
    },
    async rejoinAndRunTools(outputs) {
      await this.rejoin();
      await this.runTools(outputs);
    },
    // As a front end does: after each run, it answers the tool calls that it has a function for, and runs again.
    async runTools(outputs) {
      while (outputs.length) {
        const answered = agent.messages.map(({ toolCallId }) => toolCallId);
        const calls = agent.messages.flatMap(({ toolCalls }) => toolCalls ?? []);
        const pending = calls.filter((call) => call.function.name === "locate" && !answered.includes(call.id));
        if (!pending.length) throw new Error("The client was not asked to run a tool.");
        for (const call of pending) {
          const { output, error } = outputs.shift();
          seen.ran.push([call.function.name, JSON.parse(call.function.arguments)]);
          const result = error ? { content: "", error } : { content: JSON.stringify(output) };
          agent.addMessage({ id: crypto.randomUUID(), role: "tool", toolCallId: call.id, ...result });
        }
        await agent.runAgent();
      }
    },
    postOnlyTheNewest() {
      agent.use((input, next) => {
        const messages = input.messages.slice(input.messages.findLastIndex(({ role }) => role === "user"));
        return next.run({ ...input, messages, forwardedProps: { ...input.forwardedProps, partialHistory: true } });
      });
    },
    disconnect: () => agent.abortRun(),
    rejoin: () => agent.runAgent(),
    replay: () => agent.runAgent(),
    onlyRejoin: () => agent.runAgent({ forwardedProps: { rejoin: true } }),
    // These three take the position of a message among the user's.
    regenerate: (position) => runAgainFrom(fromUser(position), {}),
    edit(position, text) {
      const message = fromUser(position);
      const files = Array.isArray(message.content) ? message.content.filter(({ type }) => type !== "text") : [];
      return runAgainFrom(message, { content: files.length ? [{ type: "text", text }, ...files] : text });
    },
    editUnderNewId(position, content) {
      const message = fromUser(position);
      return runAgainFrom(message, { id: crypto.randomUUID(), content }, { replaces: message.id });
    },
    answer(approved) {
      return this.reply({ approved });
    },
    reply(payload) {
      const answer = ({ id }) => ({ interruptId: id, status: "resolved", payload });
      return agent.runAgent({ resume: agent.pendingInterrupts.map(answer) });
    },
  };
}
