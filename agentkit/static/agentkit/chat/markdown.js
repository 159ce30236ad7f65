// Markdown from a model. This is the only place where HTML is parsed.
import { OUTWARD, element } from "./dom.js";
import DOMPurify from "./vendor/dompurify/purify.es.js";
import { Marked } from "./vendor/marked/marked.esm.js";

const LONGEST = 50_000; // beyond this, parsing could hold the page up

const marked = new Marked({
  breaks: true,
  // HTML is never recognised, so it is escaped and shown like any other text.
  tokenizer: { html() {}, tag() {} },
  renderer: {
    // Loading a picture would tell its host whatever a model had put in the address. So it becomes a link.
    image(token) {
      return this.link({ ...token, tokens: [{ type: "text", text: token.text || token.href }] });
    },
    // A reply's headings are no part of the page's outline.
    heading({ tokens }) {
      return `<p><strong>${this.parser.parseInline(tokens)}</strong></p>`;
    },
    checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
  },
});

const ALLOWED = {
  ALLOWED_TAGS: "a blockquote br code del em hr li ol p pre strong table tbody td th thead tr ul".split(" "),
  ALLOWED_ATTR: ["href", "start", "align"],
  ADD_URI_SAFE_ATTR: ["start", "align"],
  ALLOWED_URI_REGEXP: /^(https?:\/\/|mailto:|tel:|\/(?![/\\]))/i,
  ALLOW_ARIA_ATTR: false,
  ALLOW_DATA_ATTR: false,
  RETURN_DOM_FRAGMENT: true,
};

export function markdown(text) {
  const html = text.length <= LONGEST && DOMPurify.isSupported ? parse(text) : null;
  if (!html) return element("p", { class: "verbatim" }, text);
  const fragment = DOMPurify.sanitize(html, ALLOWED);
  for (const link of fragment.querySelectorAll("a")) {
    if (!link.hasAttribute("href")) link.replaceWith(...link.childNodes);
    else Object.assign(link, OUTWARD, { title: link.getAttribute("href") });
  }
  // They may scroll sideways, which a keyboard can do only if they take the focus.
  for (const wide of fragment.querySelectorAll("pre, table")) wide.tabIndex = 0;
  return fragment;
}

function parse(text) {
  try {
    return marked.parse(text);
  } catch {
    return null; // nested too deeply
  }
}
