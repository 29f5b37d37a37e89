"""Says why the Hub did not give a file, and what to do."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.client import responses

from mergescope.errors import MergescopeError
from mergescope.sources.names import HubName
from mergescope.sources.transfer import asked_wait, is_http_error, refusing_response

_DROP_IT = "A shared server signs in to nothing, so download the tokenizer yourself and drop it here."
_SIGN_IN = "sign in with `hf auth login` or set HF_TOKEN."


@contextmanager
def explained(name: HubName, anonymous: bool) -> Iterator[None]:
    """Turns the failure of a request into an error that says what to do."""
    try:
        yield
    except Exception as error:
        if not is_http_error(error, "HTTPError", "OSError", "ValueError"):
            raise
        raise MergescopeError(f"{name}: {_reason(error, name, anonymous)}") from error


def _reason(error: Exception, name: HubName, anonymous: bool) -> str:
    from huggingface_hub import constants, errors

    match error:
        case errors.GatedRepoError():
            accept = f"Accept its terms at https://huggingface.co/{name.repo}, then {_SIGN_IN}"
            return f"this repository is gated. {_DROP_IT if anonymous else accept}"
        case errors.RepositoryNotFoundError() if anonymous:
            return "the Hugging Face Hub has no public repository of this name. Check the spelling."
        case errors.RepositoryNotFoundError() | errors.HFValidationError():
            return (
                "there is no such file or folder here, and no such repository on the Hugging Face Hub. "
                f"Check the spelling; if the repository is private, {_SIGN_IN}"
            )
        case errors.RevisionNotFoundError():
            return f"the repository has no branch, tag or commit {name.revision!r}. Check the spelling."
    if (response := refusing_response(error)) is not None:
        status = response.status_code
        answer = f"{status} {responses.get(status, '')}".strip()
        return f"the Hugging Face Hub answered {answer}. {_advice(status, asked_wait(response), anonymous)}"
    if not is_http_error(error, "TransportError", "ConnectionError", "Timeout", "LocalEntryNotFoundError"):
        return f"the download failed ({error}). Check the connection and the free disk space, and try again."
    if anonymous:
        return "this server is offline, or cannot reach the Hugging Face Hub. Drop the file here instead."
    cause = "HF_HUB_OFFLINE is set" if constants.HF_HUB_OFFLINE else "you may be offline"
    return (
        f"cannot reach the Hugging Face Hub ({cause}), and this has not been fetched before. "
        "Open it once with a connection; after that it works offline."
    )


def _advice(status: int, wait_seconds: int | None, anonymous: bool) -> str:
    match status:
        case HTTPStatus.UNAUTHORIZED:
            return _DROP_IT if anonymous else f"The token may have expired; {_SIGN_IN}"
        case HTTPStatus.FORBIDDEN:
            return "Check the spelling, and that your token and your network may read this repository."
        case HTTPStatus.NOT_FOUND:
            return "Check the spelling."
        case HTTPStatus.TOO_MANY_REQUESTS:
            when = f"in {wait_seconds:,} seconds" if wait_seconds else "later"
            return f"Try again {when}." if anonymous else f"Try again {when}, or for a higher limit {_SIGN_IN}"
    return "Try again later."
