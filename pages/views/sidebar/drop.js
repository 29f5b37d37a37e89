// Takes files dropped anywhere on the page, and posts the ranges that the server asks for.
import { el } from "../../components/base/dom.js";

let zone = null;

async function upload(root, files) {
  const post = async (query, body) => {
    const response = await fetch(new URL(`drop/${root.ticket}${query}`, document.baseURI), { method: "POST", body });
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    return response.json();
  };
  const { status, button } = root.parts;
  const name = files.length > 1 ? `${files.length} files` : files[0].name;
  button.ariaBusy = true;
  try {
    status.textContent = `Reading ${name}…`;
    let wanted = await post("?start", JSON.stringify(files.map((file) => [file.name, file.size])));
    while (wanted) {
      status.textContent = `Reading ${name}… ${(wanted.end / 1e6).toFixed(1)} MB`;
      wanted = await post("", files[wanted.file].slice(wanted.start, wanted.end));
    }
    status.textContent = "";
    root.send("done", true);
  } catch (error) {
    status.textContent = `${name} could not be sent (${error.message}). Try again, or reload the page.`;
  } finally {
    button.ariaBusy = false;
  }
}

// One drop at a time. A folder stands for the files directly inside it.
function take(root, items) {
  root.queue = (root.queue ?? Promise.resolve()).then(async () => {
    const files = (await Promise.all(items)).flat();
    if (files.length) await upload(root, files);
    else root.parts.status.textContent = "That folder holds no files.";
  });
}

async function filesIn(folder) {
  const reader = folder.createReader();
  const files = [];
  for (let batch; (batch = await new Promise((done) => reader.readEntries(done, () => done([])))).length;) {
    const visible = batch.filter((entry) => entry.isFile && !entry.name.startsWith("."));
    files.push(...visible.map((entry) => new Promise((done) => entry.file(done, () => done([])))));
  }
  return (await Promise.all(files)).flat();
}

// Pages with an uploader of their own, for a corpus, keep what is dropped on it.
const isOurs = (event) =>
  zone?.isConnected && event.dataTransfer.types.includes("Files") && !event.target.closest?.(".stFileUploader");

document.addEventListener("dragover", (event) => {
  zone?.classList.toggle("over", Boolean(isOurs(event)));
  if (isOurs(event)) event.preventDefault();
});
document.addEventListener("dragleave", (event) => event.relatedTarget || zone?.classList.remove("over"));
document.addEventListener("drop", (event) => {
  zone?.classList.remove("over");
  if (!isOurs(event)) return;
  event.preventDefault();
  const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
  take(
    zone,
    items.map((item) => (item.webkitGetAsEntry()?.isDirectory ? filesIn(item.webkitGetAsEntry()) : item.getAsFile())),
  );
});

export default function (root, ticket) {
  root.ticket = ticket;
  zone = root;
  if (root.parts) return;
  const picker = el("input", { type: "file", multiple: true, hidden: true });
  picker.onchange = () => {
    if (picker.files.length) take(root, [...picker.files]);
    picker.value = "";
  };
  const hint = "GGUF of any size, tokenizer.json, .bin, .model, tiktoken, or several files";
  const button = el(
    "button",
    { class: "drop-zone", onclick: () => picker.click() },
    el("b", {}, "Drop or choose a file"),
    el("small", {}, hint),
  );
  const status = el("p", { class: "muted", role: "status" });
  root.append(button, picker, status);
  root.parts = { status, button };
}
