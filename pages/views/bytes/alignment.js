// Characters over their code points, their bytes and their tokens. Each byte is one column of a grid.
import { el, reconcile, shown } from "../../components/base/dom.js";
import { hideCard, light, pointable, showCard } from "../../components/base/pointing.js";
import { chip, hues, showTokenCard } from "../../components/tokens.js";

const MARKS = {
  split: ["split", "This character is divided between tokens."],
  fallback: ["byte fallback", "This text has no token, so each of its bytes gets one."],
  unknown: ["unknown", "The tokens cannot spell all of this text, so it becomes the unknown token."],
  dropped: ["dropped", "This text has no token, and the runtime leaves it out without a word."],
  removed: ["removed", "This text is removed before the merge stage."],
};

const placed = (node, row, first, count) => {
  node.style.gridArea = `${row} / ${first + 1} / span 1 / span ${count}`;
  return node;
};

function drawGroup({ characters, tokens, mark }, data, colours) {
  const origin = characters[0]?.start;
  const size = characters.reduce((sum, character) => sum + character.bytes.length, 0);
  const cells = characters.map(({ label, start, bytes, point }) => [
    placed(
      el("span", { class: "cell character" }, el("b", {}, shown(label)), el("small", {}, point.replace("U+", ""))),
      1,
      start - origin,
      bytes.length,
    ),
    bytes.map((byte, offset) =>
      placed(el("span", { class: `byte ${offset ? "continuing" : ""}` }, byte), 2, start - origin + offset, 1),
    ),
  ]);
  const chips = tokens.map((at) =>
    chip(data.cards[data.ids[at]][0], data.ids[at], `cell hue-${colours[at]} ${data.marks[at]}`),
  );
  // After normalizing, several tokens may come from the same bytes. Then they just share the width.
  const tiles = tokens.every(
    (at, k) => data.starts[at] < data.ends[at] && data.starts[at] >= (k ? data.ends[tokens[k - 1]] : origin),
  );
  const under =
    tiles && size
      ? tokens.map((at, k) =>
          placed(chips[k], 3, data.starts[at] - origin, Math.min(data.ends[at], origin + size) - data.starts[at]),
        )
      : placed(el("span", { class: "shared" }, chips), 3, 0, size || 1);
  const tag = placed(el("span", { class: "tag" }, MARKS[mark]?.[0]), 4, 0, size || 1);
  return el("div", { class: `group ${mark}` }, cells, under, tag);
}

const legend = () =>
  el(
    "div",
    { class: "group legend" },
    el("span", {}, el("b", {}, "character"), el("small", {}, "code point, U+")),
    el("span", {}, "bytes"),
    el("span", {}, "token"),
  );

export default function (root, data) {
  root.row ??= root.appendChild(
    el("div", { class: "groups", role: "group", "aria-label": "Characters, bytes and tokens" }),
  );
  const colours = hues(data.ids);
  const targets = data.groups.flatMap(({ characters, tokens, mark }) => [
    ...characters.map((character) => ({ character, mark })),
    ...tokens.map((at) => ({ at })),
  ]);
  const point = (index, cell) => {
    light(root, cell ? [cell] : []);
    if (!cell) return hideCard(root);
    const { character, mark, at } = targets[index];
    if (!character) return showTokenCard(root, cell, data.cards, data.ids[at], data.marks[at]);
    const rows = [
      ["code point", character.point],
      ["name", character.name],
      ["bytes", character.bytes.join(" ")],
      ["offset", `${character.start}`],
    ];
    showCard(root, cell, shown(character.label), rows, MARKS[mark]?.[1]);
  };
  point(null);
  pointable(root.row, point);
  const keyOf = ({ characters, tokens, mark }) =>
    JSON.stringify([
      mark,
      characters.map((character) => character.bytes),
      tokens.map((at) => [data.ids[at], data.cards[data.ids[at]][0], data.marks[at], colours[at]]),
    ]);
  reconcile(root.row, ["", ...data.groups.map(keyOf)], (index) =>
    index ? drawGroup(data.groups[index - 1], data, colours) : legend(),
  );
}
