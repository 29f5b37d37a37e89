// Takes files dropped anywhere on the page, and sends the ranges of them that the server asks for.
import { el, fileSize, prose } from "../../components/base/dom.js";

const TEMPLATE_FOLDER = "additional_chat_templates";
const dropped = new Map(); // By id, for as long as the page lives, since the server may want their weights later.
const toast = document.body.appendChild(el("p", { class: "drop-toast", hidden: true }));
toast.onclick = () => (toast.hidden = true);

let zone = null;
let connection = null; // { visitor, socket, opened }
let pending = null; // The drop that is being opened: { name, sent, finish }
let queue = Promise.resolve();

// Under the drop zone or, while the sidebar is folded away, floating over the page.
function say(text, isProblem = false) {
  const { status, problem, button } = zone.parts;
  status.textContent = isProblem ? "" : text;
  problem.replaceChildren(...(isProblem ? prose(text) : []));
  toast.replaceChildren(...prose(text));
  toast.classList.toggle("problem", isProblem);
  toast.hidden = !text || button.getBoundingClientRect().right > 0;
  clearTimeout(toast.timer);
  if (!isProblem && !pending) toast.timer = setTimeout(() => text && say(""), 5000);
}

async function answer(socket, { file, start, end }) {
  const bytes = await dropped.get(file)?.slice(start, end).arrayBuffer().catch(() => null);
  socket.send(bytes ?? new ArrayBuffer(0));
  if (!pending) return;
  pending.sent += end - start;
  say(`Reading ${pending.name}… ${fileSize(pending.sent)}`);
}

function connect() {
  const { visitor } = zone;
  if (connection?.visitor === visitor && connection.socket.readyState <= WebSocket.OPEN) return connection;
  connection?.socket.close();
  const socket = new WebSocket(new URL("drop", document.baseURI).href.replace(/^http/, "ws"));
  const opened = new Promise((done) => socket.addEventListener("open", () => done(socket.send(visitor))));
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (message.file) answer(socket, message);
    else pending?.finish(message);
  };
  socket.onclose = () => {
    if (connection.socket !== socket) return;
    pending?.finish({ opened: [], problems: [`${pending.name} could not be sent. Try again, or reload the page.`] });
  };
  return (connection = { visitor, socket, opened });
}

// Resolves to the labels that were opened, and the problems.
function open({ folder, files }) {
  if (!files.length) return { opened: [], problems: [`${folder} holds no files. Drop the folder of one model.`] };
  const listed = files.map((file) => {
    const id = Math.random().toString(36).slice(2);
    dropped.set(id, file);
    return [id, file.name, file.size];
  });
  return new Promise((finish) => {
    pending = { name: folder ?? (files.length > 1 ? `${files.length} files` : files[0].name), sent: 0, finish };
    say(`Reading ${pending.name}…`);
    const { socket, opened } = connect();
    opened.then(() => socket.send(JSON.stringify({ folder, files: listed })));
  });
}

// One drop at a time. Each of its folders is opened apart from the others, and from the loose files.
function take(files, folders = []) {
  zone.parts.button.ariaBusy = true;
  queue = queue.then(async () => {
    const groups = files.length ? [{ folder: null, files }] : [];
    for (const folder of folders) groups.push({ folder: folder.name, files: await filesIn(folder) });
    const outcomes = [];
    for (const group of groups.reverse()) outcomes.unshift(await open(group));
    pending = null;
    const opened = outcomes.flatMap((outcome) => outcome.opened);
    const problems = outcomes.flatMap((outcome) => outcome.problems);
    const success = opened.length ? [`Opened ${new Intl.ListFormat("en").format(opened)}.`] : [];
    say([...success, ...problems].join("\n"), problems.length > 0);
    zone.parts.button.ariaBusy = false;
    zone.send("done", true);
  });
}

async function filesIn(folder) {
  const reader = folder.createReader();
  const nextEntries = () => new Promise((done) => reader.readEntries(done, () => done([])));
  const files = [];
  for (let entries = await nextEntries(); entries.length; entries = await nextEntries()) {
    for (const entry of entries.filter(({ name }) => !name.startsWith("."))) {
      if (entry.isFile) files.push(new Promise((done) => entry.file(done, () => done([]))));
      else if (entry.name === TEMPLATE_FOLDER) files.push(filesIn(entry));
    }
  }
  return (await Promise.all(files)).flat();
}

// A page's own drop zone, as for a corpus, stops these events before they get here.
const isOurs = (event) => zone?.isConnected && event.dataTransfer.types.includes("Files");

document.addEventListener("dragover", (event) => {
  zone?.classList.toggle("over", Boolean(isOurs(event)));
  if (isOurs(event)) event.preventDefault();
});
document.addEventListener("dragleave", () => zone?.classList.remove("over"));
document.addEventListener("drop", (event) => {
  zone?.classList.remove("over");
  if (!isOurs(event)) return;
  event.preventDefault();
  const files = [];
  const folders = [];
  for (const item of [...event.dataTransfer.items].filter(({ kind }) => kind === "file")) {
    const entry = item.webkitGetAsEntry();
    if (entry?.isDirectory) folders.push(entry);
    else files.push(item.getAsFile());
  }
  take(files, folders);
});

function build(root) {
  const picker = el("input", { type: "file", multiple: true, hidden: true });
  picker.onchange = () => {
    if (picker.files.length) take([...picker.files]);
    picker.value = "";
  };
  const button = el(
    "button",
    { class: "drop-zone", onclick: () => picker.click() },
    el("b", {}, "Drop or choose files"),
    el("small", {}, "GGUF of any size, tokenizer.json, .model, .bin, tiktoken, or a model's folder"),
  );
  const status = el("p", { class: "muted", role: "status" });
  const problem = el("p", { class: "problem", role: "alert", title: "Click to dismiss", onclick: () => say("") });
  root.append(button, picker, status, problem);
  return { status, problem, button };
}

export default function (root, visitor) {
  zone = root;
  root.visitor = visitor;
  root.parts ??= build(root);
  if (dropped.size && !pending) connect(); // Again, after an outage.
}
