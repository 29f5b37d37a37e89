// The token of each of the 256 bytes, sixteen to a row.
import { changed, el, shown } from "../../components/base/dom.js";
import { hideCard, light, pointable, showCard } from "../../components/base/pointing.js";

const hex = (value) => value.toString(16).toUpperCase();
const KINDS = {
  own: ["hue-4", "stored as itself"],
  respelled: ["hue-1 respelled", "stored under another spelling"],
  fallback: ["hue-2 fallback", "only a fallback token"],
  none: ["none", "no token"],
};

export default function (root, data) {
  if (!changed(root, data)) return;
  const { bytes, cards } = data;
  const kindOf = ([label, ordinary, fallback], byte) => {
    if (ordinary === null) return fallback === null ? "none" : "fallback";
    return [label, String.fromCharCode(byte)].includes(cards[ordinary][1]) ? "own" : "respelled";
  };
  const kinds = bytes.map(kindOf);
  const cells = bytes.map(([, ordinary, fallback], byte) => {
    const id = ordinary ?? fallback;
    const text = id === null ? "–" : shown(cards[id][1]);
    const cell = el(
      "span",
      { class: `cell ${KINDS[kinds[byte]][0]}` },
      el("b", {}, text),
      el("small", {}, `${id ?? ""}`),
    );
    return byte % 16 ? cell : [el("span", { class: "axis" }, `${hex(byte / 16)}_`), cell];
  });
  const axis = [...Array(16).keys()].map((column) => el("span", { class: "axis" }, `_${hex(column)}`));
  const grid = el("div", { class: "grid mono", role: "group", "aria-label": "The 256 bytes" }, el("span"), axis, cells);
  const point = (byte, cell) => {
    light(root, cell ? [cell] : []);
    if (!cell) return hideCard(root);
    const [label, ordinary, fallback] = bytes[byte];
    const named = (id) => (id === null ? null : `${cards[id][1]} (id ${id})`);
    const rows = [
      ["alone", shown(label)],
      ["token", named(ordinary)],
      ["fallback token", named(fallback)],
    ];
    showCard(
      root,
      cell,
      `Byte 0x${hex(byte).padStart(2, "0")}`,
      rows,
      kinds[byte] === "none" && "No token stands for this byte alone.",
    );
  };
  pointable(grid, point, { columns: 16 });
  const key = ([kind, [classes, meaning]]) =>
    kinds.includes(kind) && el("span", {}, el("i", { class: classes }), meaning);
  root.replaceChildren(el("p", { class: "keys muted" }, Object.entries(KINDS).map(key)), grid);
}
