// A drop zone that posts whole files, and lists those that the server holds.
import { el, fileSize } from "./base/dom.js";
import { load, store } from "./base/storage.js";

async function post({ visitor, place, limit }, file) {
  if (file.size > limit) throw new Error(`It has ${fileSize(file.size)}, and uploads may add up to ${fileSize(limit)}.`);
  const address = new URL(`upload?${new URLSearchParams({ place, name: file.name })}`, document.baseURI);
  const response = await fetch(address, { method: "POST", body: file, headers: { "X-Visitor": visitor } }).catch(() => {
    throw new Error("It is a folder, or the server could not be reached.");
  });
  if (!response.ok) throw new Error(await response.text());
}

async function upload(root, files) {
  const { zone, status, problems } = root.parts;
  problems.replaceChildren();
  if (files.length > 1 && !root.data.multiple) return problems.append(el("p", {}, "Give one file here, not several."));
  zone.ariaBusy = true;
  for (const file of files) {
    status.textContent = `Sending ${file.name}…`;
    await post(root.data, file).catch((error) =>
      problems.append(el("p", {}, `${file.name} was not taken. ${error.message}`)),
    );
  }
  status.textContent = "";
  zone.ariaBusy = false;
  root.send("done", true);
}

function build(root) {
  const picker = el("input", { type: "file", hidden: true });
  picker.onchange = () => {
    upload(root, [...picker.files]);
    picker.value = "";
  };
  const parts = {
    picker,
    zone: el("button", { class: "drop-zone", onclick: () => picker.click() }),
    list: el("ul"),
    status: el("p", { class: "muted", role: "status" }),
    lost: el("p", { class: "muted" }),
    problems: el("div", { class: "problems", role: "alert" }),
  };
  // The rest of the page takes a dropped file for a tokenizer, so these events stop here.
  root.ondragover = root.ondragleave = root.ondrop = (event) => {
    event.preventDefault();
    event.stopPropagation();
    root.classList.toggle("over", event.type === "dragover");
    if (event.type === "drop") upload(root, [...event.dataTransfer.files]);
  };
  root.append(...Object.values(parts));
  return parts;
}

// The files that this place held before the server restarted, until it is given new ones.
function lostFiles({ visitor, place, files }) {
  const before = load(`uploads-${place}`);
  if (before && before.visitor !== visitor && !files.length) return before.names;
  store(`uploads-${place}`, { visitor, names: files.map((file) => file.name) });
  return [];
}

export default function (root, data, { send }) {
  root.data = data;
  root.parts ??= build(root);
  const { picker, zone, list, lost } = root.parts;
  const names = lostFiles(data);
  lost.textContent = names.length ? `The server no longer has these. Drop them again: ${names.join(", ")}.` : "";
  picker.multiple = data.multiple;
  zone.replaceChildren(
    el("b", {}, data.multiple ? "Drop or choose files" : "Drop or choose a file"),
    el("small", {}, data.label),
  );
  const item = ({ id, name, size }) => {
    const remove = el("button", { "aria-label": `Remove ${name}`, onclick: () => send("remove", id) }, "×");
    return el("li", {}, el("span", {}, name), el("span", { class: "muted" }, fileSize(size)), remove);
  };
  list.replaceChildren(...data.files.map(item));
}
