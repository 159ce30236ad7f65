// Where the user writes a message and chooses its files.
import { button, element, KeyedList } from "./dom.js";
import { newKey } from "./keys.js";
import { Problem } from "./problems.js";

const COMPOSING = 229; // Safari's key code for the Enter that ends an input method's composition

export const hasTouchKeyboard = () => matchMedia("(pointer: coarse)").matches;

export const isComposing = (event) => event.isComposing || event.keyCode === COMPOSING;

export function isSendKey(event) {
  // A phone's keyboard has no Shift+Enter, so there Enter makes a new line.
  const isNewLine = event.shiftKey || (hasTouchKeyboard() && !event.ctrlKey && !event.metaKey);
  return event.key === "Enter" && !isComposing(event) && !isNewLine;
}

export const tidied = (text) => text.replace(/^\s*\n/, "").trimEnd();

export class Composer {
  #text;
  #files = [];
  #fileList;
  #options;

  /** `send(text, files)` returns false if it can't take the message yet. `complain(problem)` tells the user. */
  constructor(part, options) {
    this.#options = options;
    this.#text = part("text");
    this.#text.value = options.storage.get("draft") ?? "";
    this.#fileList = new KeyedList(part("chosen-files"), (file) => this.#drawFile(file));

    part("composer").addEventListener("submit", (event) => {
      event.preventDefault();
      this.submit();
      this.focus();
    });
    this.#text.addEventListener("keydown", (event) => this.#pressed(event));
    this.#text.addEventListener("input", () => this.#changed());
    this.#listenForFiles(part);
  }

  get isEmpty() {
    return !this.#text.value.trim() && !this.#files.length;
  }

  focus() {
    this.#text.focus();
  }

  submit() {
    const { limits, send, complain } = this.#options;
    const text = tidied(this.#text.value);
    if (this.isEmpty) return;
    if ([...text].length > limits.characters) return complain(new Problem("long_message"));
    if (
      !send(
        text,
        this.#files.map(({ file }) => file),
      )
    )
      return;
    // At once, so that a second Enter finds nothing to send, and what is typed next is never erased.
    this.#text.value = "";
    this.#files = [];
    this.#changed();
  }

  /** Puts a message back, ahead of anything that has been typed since. */
  restore({ text, files }) {
    this.#text.value = [text, this.#text.value].filter(Boolean).join("\n");
    this.#add(files);
    this.focus();
  }

  fitToText() {
    // Scripts may set styles under any content security policy.
    this.#text.style.height = "";
    if (this.#text.value && this.#text.scrollHeight) this.#text.style.height = `${this.#text.scrollHeight}px`;
  }

  #pressed(event) {
    if (!isSendKey(event)) return;
    event.preventDefault();
    this.submit();
  }

  #listenForFiles(part) {
    const picker = part("files");
    part("attach").addEventListener("click", () => picker.click());
    picker.addEventListener("change", () => {
      this.#add([...picker.files]);
      picker.value = "";
    });
    this.#text.addEventListener("paste", (event) => {
      // A spreadsheet copies its cells both as text and as a picture.
      if (!event.clipboardData.files.length || event.clipboardData.getData("text/plain")) return;
      event.preventDefault();
      this.#add([...event.clipboardData.files]);
    });
    part("current").addEventListener(
      "dragover",
      (event) => event.dataTransfer.types.includes("Files") && event.preventDefault(),
    );
    part("current").addEventListener("drop", (event) => {
      if (!event.dataTransfer.files.length) return;
      event.preventDefault();
      this.#add([...event.dataTransfer.files]);
    });
  }

  #add(files) {
    const { complain } = this.#options;
    complain(null);
    for (const file of files) {
      const problem = this.#problemWith(file);
      if (problem) complain(problem);
      else this.#files.push({ key: newKey(), name: file.name, file });
    }
    this.#changed();
  }

  #problemWith({ name, size }) {
    const { limits, words } = this.#options;
    if (this.#files.length >= limits.files) return new Problem("many_files", { limit: limits.files });
    if (size > limits.fileBytes) return new Problem("large_file", { name, limit: words.size(limits.fileBytes) });
    return size ? null : new Problem("empty_file", { name });
  }

  #drawFile({ key, name }) {
    const remove = () => {
      this.#files = this.#files.filter((file) => file.key !== key);
      this.#changed();
      this.focus();
    };
    const label = this.#options.words.say("actions.remove", { name });
    return element("span", { class: "file" }, element("span", {}, name), button("×", remove, { "aria-label": label }));
  }

  #changed() {
    this.#options.storage.set("draft", this.#text.value);
    this.#fileList.show(this.#files);
    this.fitToText();
  }
}
