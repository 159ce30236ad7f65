// Text in the page's language. The translations come from templatetags/chat_words.py.

export class Words {
  #config;

  constructor(config) {
    this.#config = config;
  }

  /** `say("hands.taken", { name })` */
  say(path, values = {}) {
    const [group, key] = path.split(".");
    return this.#config.words[group][key].replace(/\{(\w+)\}/g, (whole, name) => values[name] ?? whole);
  }

  problem({ kind, values }) {
    return this.say(`problems.${kind}`, values);
  }

  tool(name) {
    return Object.hasOwn(this.#config.toolLabels, name) ? this.#config.toolLabels[name] : readable(name);
  }

  time(iso) {
    const moment = new Date(iso);
    const isToday = moment.toDateString() === new Date().toDateString();
    return moment.toLocaleString(this.#config.language, {
      dateStyle: isToday ? undefined : "medium",
      timeStyle: "short",
    });
  }

  size(bytes) {
    const [unit, size] = bytes < 2 ** 20 ? ["kilobyte", 2 ** 10] : ["megabyte", 2 ** 20];
    return (bytes / size).toLocaleString(this.#config.language, { style: "unit", unit, maximumFractionDigits: 1 });
  }
}

/** "find_order" becomes "Find order". */
export function readable(name) {
  const spaced = name.replace(/[_.-]+/g, " ").trim();
  return spaced.charAt(0).toUpperCase() + spaced.slice(1);
}
