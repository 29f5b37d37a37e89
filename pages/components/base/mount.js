// Gives each component a styled root element that lasts from one rerun to the next.
import { el } from "./dom.js";

const loadedSheets = new Map();
const modules = new Map();
const roots = new WeakMap();
const latest = new WeakMap();

function once(cache, name, make) {
  if (!cache.has(name)) cache.set(name, make());
  return cache.get(name);
}

function address(path) {
  return new URL(`../../${path}`, import.meta.url);
}

function sheet(path) {
  return once(loadedSheets, path, async () => {
    const response = await fetch(address(path));
    return new CSSStyleSheet().replace(await response.text());
  });
}

export default async function ({ data: bytes, parentElement: shadow, setTriggerValue }) {
  const { name, key, script, sheets, data } = JSON.parse(new TextDecoder().decode(bytes));
  latest.set(shadow, bytes);
  const [module, ...styles] = await Promise.all([
    once(modules, name, () => import(address(script))),
    ...sheets.map(sheet),
  ]);
  if (latest.get(shadow) !== bytes) return;

  let root = roots.get(shadow);
  if (root?.dataset.key !== key) {
    root?.remove();
    root = shadow.appendChild(el("div", { class: "root", "data-key": key, "data-widget": name }));
    shadow.adoptedStyleSheets = styles;
    roots.set(shadow, root);
  }
  // Handlers made on the first call must reach the current rerun's widget.
  root.send = setTriggerValue;
  module.default(root, data, { send: (event, value) => root.send(event, value) });
}
