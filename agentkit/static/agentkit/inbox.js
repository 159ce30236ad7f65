// Each card is a form of its own, so deciding on one reloads the page. This carries over what was typed on all of them.
"use strict";
{
  const KEY = "agentkit.inbox";
  const fields = document.querySelectorAll(".ak-card textarea, .ak-card select");
  const nameOf = (field) => `${field.form.getAttribute("id")} ${field.name}`;

  const kept = JSON.parse(sessionStorage.getItem(KEY) ?? "{}");
  sessionStorage.removeItem(KEY);
  for (const field of fields) {
    if (nameOf(field) in kept) field.value = kept[nameOf(field)];
  }

  document.addEventListener("submit", (event) => {
    if (!event.target.matches(".ak-card")) return;
    const changed = [...fields].filter((field) => field.value !== (field.defaultValue ?? ""));
    sessionStorage.setItem(KEY, JSON.stringify(Object.fromEntries(changed.map((field) => [nameOf(field), field.value]))));
  });
}
