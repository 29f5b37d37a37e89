// A prompt's tokens, painted by the classes in `marks`, with a legend. With `text`, that is shown in their place.
import { copyButton, el } from "../../components/base/dom.js";
import { hideCard, light, pointable } from "../../components/base/pointing.js";
import { drawTokens, showTokenCard } from "../../components/tokens.js";

export default function (root, data) {
  if (!root.row) {
    root.row = root.appendChild(el("div", { role: "group", "aria-label": "Tokens", class: "strip prompt" }));
    root.text = root.appendChild(el("pre", { class: "strip mono", tabindex: 0, "aria-label": "Rendered text" }));
    root.footer = root.appendChild(el("div", { class: "footer muted prompt" }));
  }
  const point = (index, cell) => {
    light(root, cell ? [cell] : []);
    if (!cell) return hideCard(root);
    showTokenCard(root, cell, data.cards, data.ids[index]);
    root.card.lastChild.textContent = data.notes[index];
  };
  point(null);
  pointable(root.row, point);
  drawTokens(root.row, data);

  const showsText = data.text !== undefined;
  root.row.hidden = showsText;
  root.text.hidden = !showsText;
  root.text.textContent = data.text ?? "";
  const key = ([classes, name]) => el("span", { class: "key" }, el("span", { class: `token ${classes}` }), name);
  root.footer.replaceChildren(
    ...(showsText ? [] : data.legend.map(key)),
    ...Object.entries(data.copy ?? {}).map(([name, text]) => copyButton(`Copy ${name}`, () => text)),
  );
}
