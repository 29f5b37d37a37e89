"""A model folder's tokenizer and config files while they are being repaired."""

import json
from dataclasses import replace
from typing import Any

import orjson

from mergescope.analysis.diagnose.check.edits import REMOVED, Edit, JsonPath, Resave, SetJson
from mergescope.analysis.diagnose.check.subject import TOKENIZER_JSON
from mergescope.analysis.diagnose.fix.change import Change, renamed_tokens, shown_value
from mergescope.formats.files import File, LocalFile, MemoryFile, read_all, read_text, read_utf8
from mergescope.formats.folders import usual_name
from mergescope.formats.stored import TEXT_PARTS, stored_json
from mergescope.loading import load
from mergescope.pipeline.tokenizer import Tokenizer


def model_files(tokenizer: Tokenizer) -> dict[str, File]:
    """Return the tokenizer and config files of a model that is not a GGUF, by their usual names."""
    about = tokenizer.spec.about
    files = dict(stored_json(tokenizer.spec).files)
    kept_names = {file.name for file in files.values()}
    files |= {usual_name(file.name): file for file in map(LocalFile, about.paths) if file.name not in kept_names}
    if about.format != TOKENIZER_JSON:
        return files
    # A tokenizer.json may have been saved under any name.
    return {TOKENIZER_JSON if file.name == about.files[0] else name: file for name, file in files.items()}


class FolderDraft:
    """A file that no edit touches is copied byte for byte."""

    def __init__(self, original: Tokenizer) -> None:
        self.original = original
        self.revision = 0  # Goes up with each change.
        self.sources = model_files(original)
        self._contents: dict[str, Any] = {}  # The files that were read: parsed JSON, or the text of a template.
        self._unreadable = stored_json(original.spec).unreadable
        self._changed: set[str] = set()
        self._changes: dict[tuple[str, JsonPath], Change] = {}
        self._first_values: dict[tuple[str, JsonPath], Any] = {}

    def get(self, file: str, *path: str | int) -> Any:
        """The value at a place in a JSON file, or the text of a template. None if there is none."""
        if file in self._unreadable:
            return None
        if file not in self._contents:
            text = read_text(self.sources[file]) if file in self.sources else None
            self._contents[file] = json.loads(text or "{}") if file.endswith(".json") else text
        value = self._contents[file]
        for step in path:
            if isinstance(value, list) and isinstance(step, int):
                value = value[step]
            else:
                value = value.get(step) if isinstance(value, dict) else None
        return value

    def set(self, file: str, path: JsonPath, value: Any, reason: str) -> None:
        """With an empty `path`, this replaces the whole file."""
        old = self.get(file, *path)
        if old == value or file in self._unreadable:  # Writing it anew would lose whatever else it holds.
            return
        if value is REMOVED:
            self.get(file, *path[:-1]).pop(path[-1], None)
        elif path:
            self.get(file, *path[:-1])[path[-1]] = value
        else:
            self._contents[file] = value
        place = f"{file}: {'.'.join(map(str, path))}" if path else file
        first = self._first_values.setdefault((file, path), old)
        self._changes[file, path] = Change(place, _described(first, value), reason)
        if first == value:  # A later repair has undone an earlier one.
            del self._changes[file, path]
        self._changed.add(file)
        self.revision += 1

    def apply(self, edit: Edit) -> None:
        if isinstance(edit, Resave):
            self._resave(edit)
            return
        assert isinstance(edit, SetJson)
        path = self._in_text_part(edit.path) if edit.file == "config.json" else edit.path
        # An earlier edit may have replaced the object that this one would change.
        if not path or isinstance(self.get(edit.file, *path[:-1]), dict | list):
            self.set(edit.file, path, edit.value, edit.reason)

    def _resave(self, edit: Resave) -> None:
        place = edit.file, ("encoding",)
        if edit.file in self.sources and place not in self._changes:
            source = self.sources[edit.file]
            self.sources[edit.file] = MemoryFile(source.name, read_utf8(source))
            self._changes[place] = Change(edit.file, "the byte order mark is removed", edit.reason)
            self.revision += 1

    def _in_text_part(self, path: JsonPath) -> JsonPath:
        """A setting is corrected where it stands, which in a model that also sees or hears is one level down."""
        places = [path, *((part, *path) for part in TEXT_PARTS)]
        return next((place for place in places if self.get("config.json", *place) is not None), path)

    def files(self) -> dict[str, bytes]:
        """All the files of the copy."""
        files = {name: read_all(file) for name, file in self.sources.items() if name not in self._changed}
        return files | {name: _serialized(name, self._contents[name]) for name in sorted(self._changed)}

    def tokenizer(self) -> Tokenizer:
        """What the copy will be, read back from the very bytes that would be written."""
        about = self.original.spec.about
        files = [MemoryFile(name.rpartition("/")[2], data) for name, data in self.files().items()]
        runtime = about.overrides.get("runtime")
        spec = load(files, runtime=runtime if isinstance(runtime, str) else None).spec
        # The copy's other files, such as a tokenizer.model, are the original's, so `check` may read them there.
        named = replace(spec.about, name=f"{about.name}-fixed", path=about.path, paths=about.paths)
        return Tokenizer(replace(spec, about=named))

    def changes(self, copy: Tokenizer) -> list[Change]:
        changes = dict(self._changes)
        place = TOKENIZER_JSON, ("model",)
        if place in changes:
            renamed = renamed_tokens(self.original.spec.vocabulary.spellings, copy.spec.vocabulary.spellings)
            changes[place] = replace(changes[place], change=renamed or changes[place].change)
        return list(changes.values())


def _described(old: Any, new: Any) -> str:
    before = shown_value(old)
    if new is REMOVED:
        return f"{before} → absent"
    after = "null" if new is None else shown_value(new)
    return f"{before} → {after}" if before != after else "replaced"


def _serialized(name: str, content: Any) -> bytes:
    if isinstance(content, str):
        return content.encode(errors="replace")
    if name == TOKENIZER_JSON:  # It may have 30 MB, and Python's own writer is slow when it indents.
        return orjson.dumps(content, option=orjson.OPT_INDENT_2)
    # A config may hold what only Python writes, such as Infinity or an integer of 30 digits.
    return json.dumps(content, indent=2, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
