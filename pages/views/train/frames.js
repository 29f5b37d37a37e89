// A text's tokens with only the first so many merges, from the frames of `growing.py`.
import { el } from "../../components/base/dom.js";
import { hideCard, light, pointable } from "../../components/base/pointing.js";
import { drawTokens, showTokenCard } from "../../components/tokens.js";

export const frameAt = (frames, merges) => frames.findLastIndex((frame) => frame.merges <= merges);

// Where two frames differ: the places of the parts in the earlier one, and of what they became in the later.
export function changes(earlier, later) {
  const [parts, made] = [[], []];
  const extra = earlier.ids.length - later.ids.length;
  for (let from = 0, to = 0; to < later.ids.length; to++) {
    if (earlier.ids[from] === later.ids[to]) from++;
    else {
      made.push(to);
      parts.push(from++, from++);
    }
  }
  // In a real vocabulary one more merge may set off others, and then nothing is marked.
  return made.length === extra ? { parts, made } : { parts: [], made: [] };
}

// Returns the row, which has `show(frame, marked)`. A frame has the `cards` of its tokens.
export function frameRow(root, spelled = false, label = "Tokens") {
  const row = el("div", { role: "group", "aria-label": label, class: "strip" });
  row.show = (frame, marked) => {
    const point = (index, cell) => {
      light(root, cell ? [cell] : []);
      if (cell) showTokenCard(root, cell, frame.cards, frame.ids[index]);
      else hideCard(root);
    };
    point(null);
    pointable(row, point);
    drawTokens(row, { ...frame, marked }, spelled);
  };
  return row;
}
