// A slider that keeps only the first N merges. It stops wherever the text changes, and any N can be typed.
import { changed, el, number, shown } from "../../components/base/dom.js";
import { changes, frameAt, frameRow } from "./frames.js";
import { player } from "../../components/base/player.js";
import { load, store } from "../../components/base/storage.js";

export default function (root, data) {
  if (!changed(root, data)) return;
  const { frames, cards, total } = data;
  const stops = [...new Set([...frames.map((frame) => frame.merges), total])];
  const row = frameRow(root);
  const field = el("input", { type: "number", min: 0, max: total, "aria-label": "Merges kept" });
  const count = el("b");
  const reason = el("p", { class: "muted", "aria-live": "polite" });
  const part = (label) => el("span", { class: "mono part" }, shown(label));

  const show = (merges) => {
    const index = frameAt(frames, merges);
    const frame = frames[index];
    row.show({ ...frame, cards }, index && frame.merges === merges ? changes(frames[index - 1], frame).made : []);
    count.textContent = `${number(frame.ids.length)} token${frame.ids.length === 1 ? "" : "s"}`;
    if (!frame.joined) reason.replaceChildren("No merge applies yet: these are the units that BPE starts from.");
    else {
      const [left, right] = frame.joined.map(part);
      const start = `The last to change this text was merge ${number(frame.merges)}, which joins `;
      reason.replaceChildren(start, left, " and ", right, ".");
    }
  };
  // The number outlasts a reload, and a change of text, so that several texts can be tried at one N.
  const earlier = load(root.dataset.key);
  let kept = earlier?.total === total ? earlier.kept : 0;
  let typing = true;
  const keep = (merges) => {
    kept = merges;
    store(root.dataset.key, { total, kept });
    show(merges);
  };
  const nearest = () => stops.findLastIndex((stop) => stop <= kept);
  const move = (stop) => typing || keep((field.value = stops[stop]));
  const bar = player(stops.length - 1, move, { noun: "Change", milliseconds: 350, start: nearest() });
  field.oninput = () => {
    bar.pause();
    keep(Math.max(0, Math.min(Math.floor(field.valueAsNumber) || 0, total)));
    typing = true;
    bar.go(nearest());
    typing = false;
  };
  root.bar?.pause();
  root.bar = bar;
  const sentence = el("p", { class: "kept" }, "With the first ", field, ` of ${number(total)} merges: `, count);
  root.replaceChildren(bar, sentence, row, reason);
  keep((field.value = kept));
  typing = false;
}
