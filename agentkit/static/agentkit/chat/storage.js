// What must survive a reload or a trip to the sign-in page. It lasts as long as the tab.

export class TabStorage {
  #scope;

  constructor(scope) {
    this.#scope = scope;
  }

  get(name) {
    try {
      return JSON.parse(sessionStorage.getItem(`${this.#scope}-${name}`));
    } catch {
      return null; // the browser forbids storage
    }
  }

  set(name, value) {
    try {
      if (value) sessionStorage.setItem(`${this.#scope}-${name}`, JSON.stringify(value));
      else sessionStorage.removeItem(`${this.#scope}-${name}`);
    } catch {
      // Forbidden or full. The chat works without it, until the page is reloaded.
    }
  }
}
