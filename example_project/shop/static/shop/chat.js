// The page keeps no state of its own: after a reload, each turn's events are simply played again.
const log = document.querySelector("#log");
const form = document.querySelector("#ask");
const stop = document.querySelector("#stop");
const unfinished = new Set();
let conversation;

async function api(path, body) {
  const token = document.querySelector("[name=csrfmiddlewaretoken]").value;
  const post = { method: "POST", headers: { "Content-Type": "application/json", "X-CSRFToken": token } };
  const response = await fetch(`/api/${path}`, body && { ...post, body: JSON.stringify(body) });
  const data = await response.json();
  if (!response.ok) throw new Error(data.detail ?? Object.values(data).join(" "));
  return data;
}

// Keeps the newest text in view, unless the reader has scrolled up.
function following(change) {
  const wasAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  change();
  if (wasAtEnd) log.scrollTop = log.scrollHeight;
}

function line(section, kind, text = "") {
  return section.appendChild(Object.assign(document.createElement("p"), { className: kind, textContent: text }));
}

function show(turn) {
  const section = log.appendChild(document.createElement("section"));
  const source = new EventSource(`/api/turns/${turn.id}/events/`);
  const on = (type, handle) => source.addEventListener(type, ({ data }) => following(() => handle(JSON.parse(data))));
  const tools = new Map();
  const progress = ({ id, name }, state) => (tools.get(id).textContent = `${name.replaceAll("_", " ")}: ${state}`);
  let reply;

  line(section, "user", turn.input).scrollIntoView();
  if (!turn.completed_at) unfinished.add(turn.id);
  stop.hidden = !unfinished.size;

  on("text_delta", ({ text }) => (reply ??= line(section, "assistant")).append(text));
  on("reset", () => (reply = reply?.remove()));
  on("message", () => (reply = undefined));
  on("tool_call", (call) => {
    tools.set(call.id, line(section, "tool"));
    progress(call, "working…");
  });
  on("approval", (call) => progress(call, call.state === "requested" ? "waiting for staff to approve…" : call.state));
  on("tool_result", (call) => progress(call, call.status === "completed" ? "done" : call.status));
  on("done", ({ error }) => {
    source.close();
    if (error) line(section, "note", error.message);
    unfinished.delete(turn.id);
    stop.hidden = !unfinished.size;
  });
}

async function load() {
  [conversation] = (await api("conversations/?limit=1")).results;
  if (conversation) (await api(`conversations/${conversation.id}/turns/?limit=200`)).results.forEach(show);
}

const loaded = load();
const complain = ({ message }) =>
  line(log.appendChild(document.createElement("section")), "note", message).scrollIntoView();

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    await loaded;
    conversation ??= await api("conversations/", { agent: "support" });
    show(await api(`conversations/${conversation.id}/turns/`, { input: form.input.value }));
    form.reset();
  } catch (error) {
    complain(error);
  }
});
stop.addEventListener("click", () => api(`turns/${[...unfinished][0]}/cancel/`, {}).catch(complain));
document.querySelector("#new").addEventListener("click", async () => {
  await api("conversations/", { agent: "support" });
  location.reload();
});
