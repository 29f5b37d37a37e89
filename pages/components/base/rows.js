// The rows of text and of chunks that the Chunks and Merges pages draw.
import { el, reconcileLines, shown } from "./dom.js";

function draw(row, { labels, starts, ends, added }, classOf) {
  const items = labels.map((label, index) => {
    const kind = added[index] >= 0 ? "added" : starts[index] === ends[index] ? "inserted" : "";
    const classes = `cell ${kind} ${classOf(index)}`;
    const build = () => el("span", { class: classes }, shown(label));
    return { key: `${classes}\n${label}`, build, isNewline: label.endsWith("↵") };
  });
  return reconcileLines(row, items);
}

export const drawText = (row, data) => draw(row, data, () => "");

export const drawChunks = (row, data) =>
  draw(row, data, (index) => (data.pieces[index] === data.picked ? "chunk picked" : "chunk"));
