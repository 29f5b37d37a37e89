// Coloured tokens with their ids.
import { el, number, reconcileLines, shown } from "./base/dom.js";
import { hideCard, light, pointable, showCard } from "./base/pointing.js";

const HUES = 8;
const NOTES = {
  whole: "The whole chunk is a token, so it was looked up without merging.",
  fallback: "Byte fallback: this text has no token, so each of its bytes gets one.",
  unknown: "The tokens cannot spell all of this text, so it is lost.",
  added: "Found in the text as a special or added token.",
  wrap: "Added by the tokenizer. It is not in the text.",
};

// A token keeps its colour while the text around it changes, and never shares it with its neighbour.
export function hues(ids) {
  let last = -1;
  return ids.map((id) => (last = (Math.abs(id) + (Math.abs(id) % HUES === last ? 3 : 0)) % HUES));
}

export function chip(label, id, classes) {
  const text = el("span", { class: "text" }, shown(label));
  return el("span", { class: `token ${classes}` }, text, id != null && el("span", { class: "id" }, `${id}`));
}

export function showTokenCard(root, cell, cards, id, mark) {
  if (!cards[id]) return showCard(root, cell, `${id}`, [], "The vocabulary has no such id.");
  const [label, spelling, bytes, kind, rank, score] = cards[id];
  const rows = [
    ["id", `${id}`],
    ["bytes", bytes],
    ["stored as", spelling],
    ["merge rank", rank == null ? null : rank < 0 ? "none" : number(rank)],
    ["score", score == null ? null : number(score)],
    ["type", kind],
  ];
  showCard(root, cell, shown(label), rows, NOTES[mark]);
}

// Fills `row` from `tokens.strip_data`. Each token is a `.cell`. With `spelled`, it reads as the file stores it.
export function drawTokens(row, { ids, cards, characters, marks, marked }, spelled = false) {
  const colours = hues(ids);
  const framed = new Set(marked);
  const label = (index) => cards[ids[index]]?.[spelled ? 1 : 0] ?? "?";
  const classes = (index) =>
    `cell hue-${colours[index]} ${cards[ids[index]] ? (marks?.[index] ?? "") : "unknown"} ${framed.has(index) ? "marked" : ""}`;
  const one = (index) => chip(label(index), ids[index], classes(index));
  const keyOf = (index) => `${ids[index]} ${classes(index)} ${label(index)}`;

  const runs = new Map(characters.map(([first, count, text]) => [first, { count, text }]));
  const items = [];
  for (let index = 0; index < ids.length;) {
    const { count, text } = runs.get(index) ?? { count: 1 };
    const members = Array.from({ length: count }, (_, offset) => index + offset);
    items.push({
      key: members.map(keyOf).join("\n"),
      build: () =>
        text === undefined
          ? one(members[0])
          : el("span", { class: "split" }, el("span", { class: "whole-text" }, shown(text)), members.map(one)),
      isNewline: cards[ids[index + count - 1]]?.[0].endsWith("↵"),
    });
    index += count;
  }
  row.classList.add("tokens");
  return reconcileLines(row, items);
}

export default function (root, data) {
  if (!root.row) {
    root.row = root.appendChild(el("div", { role: "group", "aria-label": "Tokens", class: "strip" }));
    root.more = root.appendChild(el("p", { class: "muted" }));
  }
  const point = (index, cell) => {
    light(root, cell ? [cell] : []);
    if (cell) showTokenCard(root, cell, data.cards, data.ids[index], data.marks?.[index]);
    else hideCard(root);
  };
  point(null);
  pointable(root.row, point);
  drawTokens(root.row, data, data.spelled);
  root.more.textContent = data.more ? `… and ${number(data.more)} more tokens` : data.ids.length ? "" : "No tokens.";
}
