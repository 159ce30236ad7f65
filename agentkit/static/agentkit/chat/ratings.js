// The user's ratings in one conversation. One is shown only once the server has taken it.
import { needsRemedy } from "./notice.js";
import { Problem } from "./problems.js";

export class Ratings {
  #transcript;
  #post;
  #onChange;
  /** What this page has done, by turn. The stream tells a turn's rating only once, and never its comment. */
  #own = new Map();

  constructor(transcript, { post, onChange }) {
    this.#transcript = transcript;
    this.#post = post;
    this.#onChange = onChange;
  }

  of(turn) {
    const value = this.#transcript.turns.get(turn)?.rating ?? null;
    return { value, comment: "", isSaving: false, isCommenting: false, ...this.#own.get(turn) };
  }

  /** Pressing the thumb that is already pressed takes the rating back. */
  async toggle(turn, value) {
    const isTakenBack = this.of(turn).value === value;
    await this.#save(turn, isTakenBack ? null : value, "");
    if (this.of(turn).value === null) this.showComment(turn, false);
  }

  /** Returns whether it was saved, which it is not while an earlier request is in flight. */
  comment(turn, text) {
    return this.#save(turn, this.of(turn).value, text);
  }

  showComment(turn, isCommenting) {
    this.#change(turn, { isCommenting });
  }

  async #save(turn, value, comment) {
    if (this.of(turn).isSaving) return false;
    this.#change(turn, { isSaving: true });
    try {
      await this.#post(`turns/${turn}/rating/`, { value, comment });
      this.#change(turn, { value, comment });
      return true;
    } catch (problem) {
      throw needsRemedy(problem) ? problem : new Problem("not_rated");
    } finally {
      this.#change(turn, { isSaving: false });
    }
  }

  #change(turn, changes) {
    this.#own.set(turn, { ...this.#own.get(turn), ...changes });
    this.#onChange();
  }
}
