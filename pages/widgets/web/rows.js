// The rows of text and of chunks that the Chunks and Merges pages draw.
import { el, reconcile, shown } from "./dom.js";

function draw(row, { labels, starts, ends, added }, classOf) {
  const classes = (index) =>
    `cell ${added[index] >= 0 ? "added" : starts[index] === ends[index] ? "inserted" : ""} ${classOf(index)}`;
  const items = labels.flatMap((label, index) => {
    const endsLine = label.endsWith("↵") && index + 1 < labels.length && !labels[index + 1].endsWith("↵");
    return endsLine ? [index, null] : [index];
  });
  const keys = items.map((index) => (index === null ? "" : `${classes(index)}\n${labels[index]}`));
  reconcile(row, keys, (at) => (items[at] === null ? el("br") : el("span", { class: classes(items[at]) }, shown(labels[items[at]]))));
}

export function drawText(row, data) {
  draw(row, data, () => "");
}

export function drawChunks(row, data) {
  draw(row, data, (index) => (data.pieces[index] === data.picked ? "chunk picked" : "chunk"));
}
