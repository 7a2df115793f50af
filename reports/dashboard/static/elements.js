// Making elements. Text is only ever added as text, so that no ID or reason can become markup.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export function element(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function svgElement(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Not `disabled`: a disabled button gives up the focus, and the next key would go to the notebook.
export function enable(button, isEnabled) {
  button.setAttribute("aria-disabled", !isEnabled);
}

export function isEnabled(button) {
  return button.getAttribute("aria-disabled") !== "true";
}

export function clamp(value, least, most) {
  return Math.min(Math.max(value, least), most);
}
