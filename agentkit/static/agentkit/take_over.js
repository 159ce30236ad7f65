// The inbox for taking over. Its pages work without this, which keeps them up to date and keeps what is being typed.
"use strict";
{
  const page = document.querySelector("[data-refresh-every]");
  const transcript = document.getElementById("ak-transcript");
  const title = document.title;
  const HIDDEN_TAB_PAUSE = 10_000;
  const TIMEOUT = 20_000;

  // Gives the server's JSON, or {trouble} with the name of one of the page's notices.
  async function ask(url, options = {}) {
    try {
      const response = await fetch(url, {
        ...options,
        headers: { Accept: "application/json" },
        redirect: "manual",
        signal: AbortSignal.timeout(TIMEOUT),
      });
      if (response.type === "opaqueredirect") return { trouble: "logged_out" };
      if ([403, 404].includes(response.status)) return { trouble: "gone" };
      return response.ok ? await response.json() : { trouble: "unreachable" };
    } catch {
      return { trouble: "unreachable" };
    }
  }

  // Keeping up to date.

  // Each part as the server wrote it, since opening a <details> changes its HTML.
  const written = new WeakMap();
  for (const part of page.querySelectorAll("[data-live] > *")) written.set(part, part.outerHTML);

  // Parts that are the same are left alone, so they keep their focus and selection, and are not read out again.
  function update(region, newRegion) {
    const old = new Map([...region.children].map((part) => [part.id, part]));
    const parts = [...newRegion.children].map((part) => {
      const was = old.get(part.id);
      if (written.get(was) === part.outerHTML) return was;
      written.set(part, part.outerHTML);
      if (was?.open) part.open = true;
      return part;
    });
    const focused = [...old.values()].find((part) => part.contains(document.activeElement));
    for (const part of old.values()) if (!parts.includes(part)) part.remove();
    parts.forEach((part, index) => {
      if (region.children[index] !== part) region.insertBefore(part, region.children[index] ?? null);
    });
    Object.assign(region.dataset, newRegion.dataset);
    if (focused && !focused.isConnected) {
      const successor = document.getElementById(focused.id);
      (successor?.querySelector("a, button, summary") ?? successor ?? transcript)?.focus({ preventScroll: true });
    }
  }

  function show(html) {
    const wasAtEnd = transcript && transcript.scrollHeight - transcript.scrollTop - transcript.clientHeight < 40;
    for (const region of new DOMParser().parseFromString(html, "text/html").querySelectorAll("[data-live]")) {
      update(document.getElementById(region.id), region);
    }
    if (wasAtEnd) scrollToEnd();
    countInTitle();
  }

  function scrollToEnd() {
    if (transcript) transcript.scrollTop = transcript.scrollHeight;
  }

  function countInTitle() {
    const count = page.querySelector("[data-count]")?.dataset.count ?? "0";
    document.title = count === "0" ? title : `(${count}) ${title}`;
  }

  let timer;
  let latest = 0;

  async function refresh() {
    clearTimeout(timer);
    const number = ++latest;
    const url = new URL(location);
    url.searchParams.set("shown", page.dataset.version ?? "");
    const news = await ask(url);
    if (number !== latest) return; // a later one is under way, and may already have shown something newer
    timer = setTimeout(refresh, document.hidden ? HIDDEN_TAB_PAUSE : Number(page.dataset.refreshEvery));
    for (const notice of page.querySelectorAll("[data-trouble]")) notice.hidden = notice.dataset.trouble !== news.trouble;
    if (news.html) show(news.html);
    if (news.version) page.dataset.version = news.version;
    if (news.token) for (const field of document.getElementsByName("csrfmiddlewaretoken")) field.value = news.token;
  }

  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  timer = setTimeout(refresh, Number(page.dataset.refreshEvery));
  countInTitle();
  if (!new URL(location).searchParams.has("last")) scrollToEnd();

  // Replying, and the other forms of a conversation.

  if (transcript) {
    const storedAs = `agentkit.take_over ${page.dataset.keepAs}`;
    const [text, note, key] = ["text", "note", "key"].map((name) => page.querySelector(`[name=${name}]`));
    const problem = document.getElementById("ak-problem");

    // The key stays with the text, so that sending it again after a reload is still the same reply.
    const keep = () => {
      const typed = { text: text.value, note: note.value, key: text.value && key.value };
      try {
        if (typed.text || typed.note) sessionStorage.setItem(storedAs, JSON.stringify(typed));
        else sessionStorage.removeItem(storedAs);
      } catch {} // storage is full or forbidden, and the text is still on the page
    };
    try {
      const typed = JSON.parse(sessionStorage.getItem(storedAs)) ?? {};
      for (const field of [text, note, key]) field.value = typed[field.name] || field.value;
    } catch {}

    const submit = async (form, button) => {
      const field = form.querySelector("textarea");
      const sent = field?.value;
      problem.textContent = "";
      const answer = await ask(location.href, { method: "POST", body: new FormData(form, button) });
      const isDone = answer.problem === "";
      if (isDone && field) {
        if (field.value.startsWith(sent)) field.value = field.value.slice(sent.length); // more may have been typed
        if (field === text) key.value = crypto.getRandomValues(new Uint32Array(4)).join("-");
        keep();
      }
      problem.textContent = answer.problem ?? page.dataset.unsure;
      if (isDone) text.focus();
      else problem.scrollIntoView({ block: "nearest" });
      if (isDone && field) scrollToEnd();
      await refresh();
    };

    page.addEventListener("input", keep);
    page.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target === text) text.form.requestSubmit();
    });
    page.addEventListener("submit", async (event) => {
      event.preventDefault();
      const question = event.submitter?.dataset.confirm;
      if (page.ariaBusy || (question && !confirm(question))) return;
      page.ariaBusy = "true";
      await submit(event.target, event.submitter).finally(() => (page.ariaBusy = null));
    });
  }
}
