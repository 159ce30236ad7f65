// Buttons that show a picture in place of their label.
import { button } from "./dom.js";

const SVG = "http://www.w3.org/2000/svg";
const PATHS = {
  edit: "M4 20l1-4.5L16 4.5a2.1 2.1 0 0 1 3 0l.5.5a2.1 2.1 0 0 1 0 3l-11 11zM14 6.5l3.5 3.5",
  regenerate: "M19.5 13a7.5 7.5 0 1 1-1.6-5.7L19.5 9M19.5 4v5h-5",
  up: "M3.5 11v9M7.5 11l4-7.5a2.5 2.5 0 0 1 2.4 3L13.2 10H19a2 2 0 0 1 2 2.4l-1.3 6a2 2 0 0 1-2 1.6H7.5z",
  down: "M20.5 13V4M16.5 13l-4 7.5a2.5 2.5 0 0 1-2.4-3l.7-3.5H5a2 2 0 0 1-2-2.4l1.3-6a2 2 0 0 1 2-1.6h10.2z",
};

export function iconButton(name, label, onPress, attributes = {}) {
  const path = document.createElementNS(SVG, "path");
  path.setAttribute("d", PATHS[name]);
  const picture = document.createElementNS(SVG, "svg");
  picture.setAttribute("viewBox", "0 0 24 24");
  picture.setAttribute("aria-hidden", "true");
  picture.append(path);
  return button(picture, onPress, { class: `tool icon ${name}`, "aria-label": label, title: label, ...attributes });
}
