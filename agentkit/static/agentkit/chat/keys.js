/** A name that nothing else has. Not randomUUID, which a page has only over HTTPS. */
export function newKey() {
  return Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(16)).join("-");
}
