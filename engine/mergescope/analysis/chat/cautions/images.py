"""Each family of models that see has a placeholder of its own for an image, and people type another family's."""

import re
from collections.abc import Iterator

from mergescope.analysis.inputs import name_of
from mergescope.formats.stored import stored_json
from mergescope.pipeline.tokenizer import Tokenizer
from mergescope.report.prose import quoted

_TYPED_PLACEHOLDER = re.compile(r"<image>|<\|image(?:_pad|_1)?\|>|<start_of_image>|\[IMG\]")


def foreign_placeholders(tokenizer: Tokenizer, text: str) -> Iterator[str]:
    """A clause if the model's config names its token for an image, and the text has another one in its place."""
    config = stored_json(tokenizer.spec).config
    own = config.get("image_token_id", config.get("image_token_index"))
    if type(own) is not int or not 0 <= own < tokenizer.vocab_size or tokenizer.id_to_token(own) in text:
        return
    typed = _TYPED_PLACEHOLDER.search(text)
    if typed and tokenizer.token_to_id(typed[0]) is None:
        yield f"{quoted(typed[0])} is ordinary text here, and this model marks an image with {name_of(tokenizer, own)}"
