"""tiktoken's encodings, downloaded once from where OpenAI publishes them."""

from contextlib import suppress
from hashlib import sha256

from mergescope.errors import MergescopeError
from mergescope.formats.files import MemoryFile
from mergescope.progress import Progress
from mergescope.sources.transfer import cache_folder, keep, read_range

FOLDER_URL = "https://openaipublic.blob.core.windows.net/encodings"
HASHES = {
    "r50k_base": "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930",
    "p50k_base": "94b5ca7dff4d00767bc256fdd1b27e5b17361d7b8a5f968547f9f23eb70d2069",
    "cl100k_base": "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7",
    "o200k_base": "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d",
}
_MAX_BYTES = 8 << 20  # The largest has 3.6 MB.


def fetch(name: str, progress: Progress | None) -> MemoryFile:
    path = cache_folder() / "tiktoken" / f"{name}.tiktoken"
    with suppress(OSError):
        if sha256(data := path.read_bytes()).hexdigest() == HASHES[name]:
            return MemoryFile(path.name, data)

    from httpx2 import HTTPError

    url = f"{FOLDER_URL}/{path.name}"
    try:
        data = read_range(url, 0, _MAX_BYTES, {}, progress)
    except (HTTPError, OSError) as error:
        raise MergescopeError(
            f"{name}: could not download {url}, and it has not been fetched before. "
            "Connect to the internet once; after that it works offline."
        ) from error
    if sha256(data).hexdigest() != HASHES[name]:
        raise MergescopeError(
            f"{name}: the download does not have the published SHA-256 hash, so it was not used. "
            "A proxy or a sign-in page may have answered instead. Try again on another network."
        )
    keep(path, data)
    return MemoryFile(path.name, data)
