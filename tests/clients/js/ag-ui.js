export function connect({ HttpAgent }, { site, conversation, headers }, report, complain) {
  const agent = new HttpAgent({ url: `${site}/api/ag-ui/`, threadId: conversation, headers });
  const seen = { custom: [] };
  agent.subscribe({
    onMessagesChanged: () => void report(),
    onCustomEvent({ event }) {
      seen.custom.push(event);
      report();
    },
    onRunFinishedEvent: ({ event }) => void Object.assign(seen, { outcome: event.outcome?.type, output: event.result }),
    // The client reports its own disconnection as an error.
    onRunErrorEvent: ({ event }) => void (event.code === "abort" || complain(event)),
  });

  return {
    state: () => ({ messages: agent.messages, interrupts: agent.pendingInterrupts, ...seen }),
    send(content) {
      agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
      return agent.runAgent();
    },
    postOnlyTheNewest() {
      agent.use((input, next) => {
        const messages = input.messages.slice(input.messages.findLastIndex(({ role }) => role === "user"));
        return next.run({ ...input, messages, forwardedProps: { partialHistory: true } });
      });
    },
    disconnect: () => agent.abortRun(),
    rejoin: () => agent.runAgent(),
    replay: () => agent.runAgent(),
    answer(approved) {
      const answer = ({ id }) => ({ interruptId: id, status: "resolved", payload: { approved } });
      return agent.runAgent({ resume: agent.pendingInterrupts.map(answer) });
    },
  };
}
