// Elements are built from nodes and strings, never from markup, so a user's text stays text.

export const $ = (id) => document.getElementById(id);

const present = (children) => children.flat().filter((child) => child || child === 0);

export function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") for (const [property, setting] of Object.entries(value)) element.style.setProperty(property, setting);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

export const fill = (element, ...children) => element.replaceChildren(...present(children));

export const keyHint = (key) => key && h("kbd", { "aria-hidden": "true" }, key.toUpperCase());

/** A button that a key presses too. */
export const keyButton = (tag, key, text, onclick) =>
  h(tag, { type: "button", "data-key": key, "aria-keyshortcuts": key, onclick }, h("span", {}, text), keyHint(key));
