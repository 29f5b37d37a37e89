// Builds elements. Text only ever becomes text nodes, so nothing from a file is read as HTML.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity)) if (child != null && child !== false) node.append(child);
  return node;
}

export const el = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
export const number = (value) => NUMBERS.format(value).replace("-", "−");

export function fileSize(bytes) {
  if (bytes < 1024) return `${number(bytes)} B`;
  const [size, unit] = bytes < 2 ** 20 ? [bytes / 1024, "KB"] : [bytes / 2 ** 20, "MB"];
  return `${number(Number(size.toFixed(1)))} ${unit}`;
}

const SIGNS = /([␣▁↵⇥␍]+|‹(?:[0-9A-F]{2}|U\+[0-9A-F]+)›)/;

// A label from `display.visible`, with its signs for whitespace and hidden bytes set apart from real text.
export function shown(label) {
  return label.split(SIGNS).flatMap((part, index) => {
    if (index % 2 === 0) return part || [];
    return part[0] === "‹" ? el("span", { class: "hex" }, part.slice(1, -1)) : el("span", { class: "sign" }, part);
  });
}

// A message of the library, in which what stands between backticks is code.
export const prose = (text) => text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? el("code", {}, part) : part));

// Makes a parent's children match `keys`, and builds only those between the unchanged start and the unchanged end.
// Returns the first child that is new, if any.
export function reconcile(parent, keys, build) {
  const old = parent.keys ?? [];
  const shortest = Math.min(old.length, keys.length);
  let head = 0;
  let tail = 0;
  while (head < shortest && old[head] === keys[head]) head++;
  while (head + tail < shortest && old.at(-1 - tail) === keys.at(-1 - tail)) tail++;
  if (head === old.length && head === keys.length) return null;
  const nodes = [...parent.children];
  for (const node of nodes.slice(head, nodes.length - tail)) node.remove();
  const fresh = document.createDocumentFragment();
  for (let index = head; index < keys.length - tail; index++) fresh.append(build(index));
  parent.insertBefore(fresh, nodes[nodes.length - tail] ?? null);
  parent.keys = keys;
  return parent.children[Math.min(head, keys.length - 1)];
}

// The same for items `{ key, build, isNewline }`, in lines that the browser can lay out and paint one by one.
export function reconcileLines(parent, items) {
  const lines = [];
  items.forEach((item, index) => {
    if (!index || (items[index - 1].isNewline && !item.isNewline)) lines.push([]);
    lines.at(-1).push(item);
  });
  const keys = lines.map((line) => line.map((item) => item.key));
  if (parent.children.length === lines.length) parent.keys = keys.map(String);
  else reconcile(parent, keys.map(String), () => el("div", { class: "line" }));
  const edits = lines.map((line, index) => reconcile(parent.children[index], keys[index], (at) => line[at].build()));
  return edits.find(Boolean);
}

// Whether `data` differs from the last call's. A rerun for some other reason must not reset a widget.
export function changed(root, data) {
  const before = root.drawn;
  root.drawn = JSON.stringify(data);
  return root.drawn !== before;
}

export function copyButton(label, text) {
  const button = el("button", { type: "button", class: "small" }, label);
  button.onclick = async () => {
    if (navigator.clipboard) await navigator.clipboard.writeText(text());
    else {
      // A classroom server is plain HTTP, where browsers hide the clipboard API.
      const field = document.body.appendChild(el("textarea", { style: "position: fixed; opacity: 0" }, text()));
      field.select();
      document.execCommand("copy");
      field.remove();
      button.focus();
    }
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = label), 1200);
  };
  return button;
}

export function save(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10_000);
}
