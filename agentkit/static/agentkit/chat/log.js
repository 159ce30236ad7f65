// The scrolling list of messages. It stays at the newest one, unless the reader has scrolled up.
import { KeyedList } from "./dom.js";
import { drawRow } from "./row-elements.js";

const NEAR_THE_END = 40;

export class Log {
  #part;
  #scroller;
  #rows;
  #firstKey = null;
  #isFollowing = true;
  #lastTop = 0;

  constructor(part, view) {
    this.#part = part;
    this.#scroller = part("log");
    this.#rows = new KeyedList(part("entries"), (row) => drawRow(row, view));
    this.#scroller.addEventListener("scroll", () => this.#scrolled());
    part("latest").addEventListener("click", () => {
      this.#scroller.focus();
      this.goToEnd();
    });
    // The composer grows, a phone's keyboard opens, or a question takes some of the room.
    const resizes = new ResizeObserver(() => this.#isFollowing && this.goToEnd());
    resizes.observe(this.#scroller);
    resizes.observe(part("entries"));
  }

  show(rows, { isLoading, hasEarlierTurns, isEmpty }) {
    const scroller = this.#scroller;
    this.#scrolled(); // its event may not have come yet
    const fromEnd = scroller.scrollHeight - scroller.scrollTop;
    const isPrepended = rows.findIndex((row) => row.key === this.#firstKey) > 0;
    this.#firstKey = rows[0]?.key;
    this.#part("loading").hidden = !isLoading;
    this.#part("greeting").hidden = !isEmpty;
    this.#part("earlier").hidden = !hasEarlierTurns;
    this.#rows.show(rows);
    if (this.#isFollowing) this.goToEnd();
    else if (isPrepended) scroller.scrollTop = scroller.scrollHeight - fromEnd;
  }

  /** Focuses the control with this `data-focus`, if it is there. A row that changes is drawn anew, and loses focus. */
  focus(name, options) {
    const control = this.#scroller.querySelector(`[data-focus="${name}"]`);
    control?.focus(options);
    if (control?.form) {
      control.form.scrollIntoView({ block: "nearest" });
      this.#scrolled();
    }
    return Boolean(control?.matches(":focus"));
  }

  goToEnd() {
    this.#isFollowing = true;
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
    this.#lastTop = this.#scroller.scrollTop;
    this.#part("latest").hidden = true;
  }

  #scrolled() {
    const { scrollHeight, scrollTop, clientHeight } = this.#scroller;
    // Only a move upwards is the reader's. The end also gets further away when the log grows.
    if (scrollHeight - scrollTop - clientHeight < NEAR_THE_END) this.#isFollowing = true;
    else if (scrollTop < this.#lastTop) this.#isFollowing = false;
    this.#lastTop = scrollTop;
    this.#part("latest").hidden = this.#isFollowing;
  }
}
