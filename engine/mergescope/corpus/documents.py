"""A corpus whose texts come from Python, and not from files."""

from collections.abc import Callable, Collection, Iterable, Iterator

from mergescope.corpus.blocks import HALF_SURROGATE, Block, Document, in_blocks
from mergescope.corpus.reader import BLOCK_BYTES, Corpus
from mergescope.errors import MergescopeError


class Documents(Corpus):
    """Texts that come from Python, each one a document. A generator is read as it goes."""

    def __init__(self, texts: Iterable[str | bytes]) -> None:
        super().__init__([])
        self._texts = [texts] if isinstance(texts, str | bytes) else texts
        self.size = None

    def blocks(
        self, block_bytes: int = BLOCK_BYTES, keep_whole: Callable[[Collection[str]], bool] | None = None
    ) -> Iterator[Block]:
        self.start_pass()
        for block in in_blocks("documents", self._numbered(), block_bytes):
            self.position += sum(map(len, block.texts))
            self.found_any = True
            yield block
        if not self.found_any:
            raise MergescopeError("There are no documents that can be read. Give some, as str or bytes.")

    def _numbered(self) -> Iterator[Document]:
        for number, text in enumerate(self._texts, 1):
            try:
                yield number, text if isinstance(text, bytes) else str.encode(text), ""
            except (TypeError, UnicodeEncodeError):
                self.malformed.add("documents", number, HALF_SURROGATE if isinstance(text, str) else "is not text")
