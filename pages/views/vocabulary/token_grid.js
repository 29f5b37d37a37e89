// One page of a table of tokens. The server sorts, so that a heading orders every match and not only this page.
import { changed, el, number, shown } from "../../components/base/dom.js";

const NUMBERS = new Set(["id", "rank", "score"]);
const TEXTS = new Set(["token", "stored as", "bytes"]);

const classOf = (name) => (NUMBERS.has(name) ? "number" : TEXTS.has(name) ? "mono" : "");

function heading(name, order, send) {
  const direction = order?.column === name && (order.descending ? "descending" : "ascending");
  const button = el("button", { title: `Sort all matches by ${name}`, onclick: () => send("sort", name) }, name);
  return el("th", { class: NUMBERS.has(name) && "number", "aria-sort": direction }, button);
}

function cell(name, value) {
  if (value === null) return el("td");
  const content = name === "id" ? `${value}` : NUMBERS.has(name) ? number(value) : shown(value);
  return el("td", { class: classOf(name) }, el("span", {}, content));
}

function build(root, send) {
  root.head = el("tr");
  root.body = el("tbody", { tabindex: 0, "aria-label": "Tokens. Use the up and down arrows to pick one." });
  root.frame = root.appendChild(el("div", { class: "grid" }, el("table", {}, el("thead", {}, root.head), root.body)));
  const pick = (row) => {
    if (!row) return;
    mark(root, Number(row.dataset.id));
    send("pick", Number(row.dataset.id));
  };
  root.body.onclick = (event) => pick(event.target.closest("tr"));
  root.body.onkeydown = (event) => {
    const neighbour = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
    if (!neighbour) return;
    event.preventDefault();
    const current = root.body.querySelector(".picked");
    const row = current ? current[neighbour] : root.body.firstElementChild;
    row?.scrollIntoView({ block: "nearest" });
    pick(row);
  };
}

function mark(root, id) {
  for (const row of root.body.children) row.classList.toggle("picked", row.dataset.id === `${id}`);
}

export default function (root, { columns, order, picked }, { send }) {
  if (!root.body) build(root, send);
  const names = Object.keys(columns);
  if (changed(root.head, [names, order])) {
    const focused = [...root.head.children].findIndex((item) => item.matches(":focus-within"));
    root.head.replaceChildren(...names.map((name) => heading(name, order, send)));
    root.head.children[focused]?.firstChild.focus();
  }
  if (changed(root.body, columns)) {
    const row = (id, index) => el("tr", { "data-id": id }, names.map((name) => cell(name, columns[name][index])));
    root.body.replaceChildren(...columns.id.map(row));
    root.frame.scrollTop = 0;
  }
  mark(root, picked);
}
