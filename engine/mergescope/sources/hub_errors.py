"""Says why the Hub did not give a file, and what to do."""

from collections.abc import Iterator
from contextlib import contextmanager

from mergescope.errors import MergescopeError
from mergescope.sources.names import HubName


@contextmanager
def explained(name: HubName, anonymous: bool) -> Iterator[None]:
    from httpx2 import HTTPError

    try:
        yield
    except (HTTPError, OSError, ValueError) as error:
        raise MergescopeError(f"{name}: {_reason(error, name, anonymous)}") from error


def _reason(error: Exception, name: HubName, anonymous: bool) -> str:
    from httpx2 import TransportError
    from huggingface_hub import errors

    drop = "A shared server signs in to nothing, so download the tokenizer yourself and drop it here."
    sign_in = "sign in with `hf auth login` or set HF_TOKEN."
    match error:
        case errors.GatedRepoError():
            accept = f"Accept its terms at https://huggingface.co/{name.repo}, then {sign_in}"
            return f"this repository is gated. {drop if anonymous else accept}"
        case errors.RepositoryNotFoundError() if anonymous:
            return "the Hugging Face Hub has no public repository of this name. Check the spelling."
        case errors.RepositoryNotFoundError() | errors.HFValidationError():
            return (
                "there is no such file or folder here, and no such repository on the Hugging Face Hub. "
                f"Check the spelling; if the repository is private, {sign_in}"
            )
        case errors.RevisionNotFoundError():
            return f"the repository has no branch, tag or commit {name.revision!r}. Check the spelling."
        case errors.HfHubHTTPError(response=response):
            advice = {
                401: drop if anonymous else f"The token may have expired; {sign_in}",
                403: "Check the spelling, and that your token and your network may read this repository.",
                404: "Check the spelling.",
            }.get(response.status_code, "Try again later.")
            return f"the Hugging Face Hub answered {response.status_code} {response.reason_phrase}. {advice}"
        case TransportError() | ConnectionError() | errors.LocalEntryNotFoundError():
            cause = "HF_HUB_OFFLINE is set" if isinstance(error, errors.OfflineModeIsEnabled) else "you may be offline"
            if anonymous:
                return "this server is offline, or cannot reach the Hugging Face Hub. Drop the file here instead."
            return (
                f"cannot reach the Hugging Face Hub ({cause}), and this has not been fetched before. "
                "Open it once with a connection; after that it works offline."
            )
    return f"the download failed ({error}). Check the connection and the free disk space, and try again."
