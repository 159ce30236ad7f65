// Building elements. Strings become text nodes, so nothing here can turn text into HTML.

/** For a link that somebody else wrote. */
export const OUTWARD = { target: "_blank", rel: "noopener noreferrer nofollow" };

export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === true) made.setAttribute(name, "");
    else if (value !== false && value != null) made.setAttribute(name, value);
  }
  made.append(...children.filter(Boolean));
  return made;
}

export function button(label, onPress, attributes = {}) {
  const made = element("button", { type: "button", ...attributes }, label);
  // The first half of a double click may have removed another button, and moved this one under the pointer.
  made.addEventListener("click", (event) => event.detail < 2 && onPress());
  return made;
}

/** Keeps a container's children in step with a list of plain objects, each with a `key`.
 *  One that has not changed keeps its element, and so its focus, its selection and what was typed in it. */
export class KeyedList {
  #container;
  #draw;
  #drawn = new Map();

  constructor(container, draw) {
    this.#container = container;
    this.#draw = draw;
  }

  show(items) {
    const drawn = new Map();
    for (const item of items) {
      const content = JSON.stringify(item);
      const earlier = this.#drawn.get(item.key);
      drawn.set(item.key, earlier?.content === content ? earlier : { content, node: this.#draw(item) });
    }
    for (const [key, earlier] of this.#drawn) {
      if (drawn.get(key) !== earlier) earlier.node.remove();
    }
    let next = this.#container.firstChild;
    for (const { node } of drawn.values()) {
      if (node === next) next = next.nextSibling;
      else this.#container.insertBefore(node, next);
    }
    this.#drawn = drawn;
  }
}
