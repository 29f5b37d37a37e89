// Characters over their code points, their bytes and their tokens. Each byte is one column of a grid.
import { el, reconcile, shown } from "../../components/base/dom.js";
import { hideCard, light, pointable, showCard } from "../../components/base/pointing.js";
import { chip, hues, showTokenCard } from "../../components/tokens.js";

const MARKS = {
  split: { tag: "split", meaning: "This character is divided between tokens." },
  fallback: { tag: "byte fallback", meaning: "This text has no token, so each of its bytes gets one." },
  unknown: { tag: "unknown", meaning: "The tokens cannot spell all of this text, so it becomes the unknown token." },
  dropped: { tag: "dropped", meaning: "This text has no token, and the runtime leaves it out without a word." },
  removed: { tag: "removed", meaning: "This text is removed before the merge stage." },
};
const ROW = { characters: 1, bytes: 2, tokens: 3, tag: 4 };

// Puts a node in a row of the grid, over `byteCount` columns from `firstByte`, and returns it.
function placed(node, row, firstByte, byteCount) {
  node.style.gridArea = `${row} / ${firstByte + 1} / span 1 / span ${byteCount}`;
  return node;
}

// A character and its code point, over a cell for each of its bytes.
function drawCharacter({ label, start, bytes, point }, groupStart) {
  const firstByte = start - groupStart;
  const codePoint = el("small", {}, point.replace("U+", ""));
  const cell = el("span", { class: "cell character" }, el("b", {}, shown(label)), codePoint);
  const byteCells = bytes.map((byte, offset) => {
    const byteCell = el("span", { class: `byte ${offset ? "continuing" : ""}` }, byte);
    return placed(byteCell, ROW.bytes, firstByte + offset, 1);
  });
  return [placed(cell, ROW.characters, firstByte, bytes.length), byteCells];
}

// Whether each token has bytes of its own. After normalizing, several tokens may come from the same bytes.
function haveOwnBytes(tokens, { starts, ends }, groupStart) {
  return tokens.every((at, index) => {
    const previousEnd = index === 0 ? groupStart : ends[tokens[index - 1]];
    return starts[at] < ends[at] && starts[at] >= previousEnd;
  });
}

// A group's tokens, each under its own bytes or else all sharing the width. `tokens` holds their places in `data.ids`.
function drawTokenRow(tokens, data, colours, groupStart, byteCount) {
  const chips = tokens.map((at) => {
    const id = data.ids[at];
    const [label] = data.cards[id];
    return chip(label, id, `cell hue-${colours[at]} ${data.marks[at]}`);
  });
  if (!byteCount || !haveOwnBytes(tokens, data, groupStart)) {
    return placed(el("span", { class: "shared" }, chips), ROW.tokens, 0, byteCount || 1);
  }
  return tokens.map((at, index) => {
    const start = data.starts[at];
    const end = Math.min(data.ends[at], groupStart + byteCount);
    return placed(chips[index], ROW.tokens, start - groupStart, end - start);
  });
}

function drawGroup({ characters, tokens, mark }, data, colours) {
  const groupStart = characters[0]?.start;
  const byteCount = characters.reduce((sum, character) => sum + character.bytes.length, 0);
  return el(
    "div",
    { class: `group ${mark}` },
    characters.map((character) => drawCharacter(character, groupStart)),
    drawTokenRow(tokens, data, colours, groupStart, byteCount),
    placed(el("span", { class: "tag" }, MARKS[mark]?.tag), ROW.tag, 0, byteCount || 1),
  );
}

const legend = () =>
  el(
    "div",
    { class: "group legend" },
    el("span", {}, el("b", {}, "character"), el("small", {}, "code point, U+")),
    el("span", {}, "bytes"),
    el("span", {}, "token"),
  );

// A group is drawn again only if this key changes.
function groupKey({ characters, tokens, mark }, data, colours) {
  const bytes = characters.map((character) => character.bytes);
  const chips = tokens.map((at) => {
    const id = data.ids[at];
    const [label] = data.cards[id];
    return [id, label, data.marks[at], colours[at]];
  });
  return JSON.stringify([mark, bytes, chips]);
}

function showCharacterCard(root, cell, character, mark) {
  const rows = [
    ["code point", character.point],
    ["name", character.name],
    ["bytes", character.bytes.join(" ")],
    ["offset", `${character.start}`],
  ];
  showCard(root, cell, shown(character.label), rows, MARKS[mark]?.meaning);
}

// Shows a card for the character or token that is pointed at.
function showCardsOnPointing(root, data) {
  // What each cell stands for, in the order in which the cells are drawn.
  const targets = data.groups.flatMap(({ characters, tokens, mark }) => [
    ...characters.map((character) => ({ character, mark })),
    ...tokens.map((at) => ({ at })),
  ]);
  const pointAt = (index, cell) => {
    light(root, cell ? [cell] : []);
    if (!cell) return hideCard(root);
    const { character, mark, at } = targets[index];
    if (character) showCharacterCard(root, cell, character, mark);
    else showTokenCard(root, cell, data.cards, data.ids[at], data.marks[at]);
  };
  pointAt(null); // Clears any card that is left from the previous text.
  pointable(root.row, pointAt);
}

export default function (root, data) {
  root.row ??= root.appendChild(
    el("div", { class: "groups", role: "group", "aria-label": "Characters, bytes and tokens" }),
  );
  showCardsOnPointing(root, data);
  const colours = hues(data.ids);
  const groupKeys = data.groups.map((group) => groupKey(group, data, colours));
  const drawChild = (index) => (index === 0 ? legend() : drawGroup(data.groups[index - 1], data, colours));
  reconcile(root.row, ["legend", ...groupKeys], drawChild);
}
