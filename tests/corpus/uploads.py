import io


def upload(name, data):
    """A file as a browser or a pipe hands it over."""
    file = io.BytesIO(data)
    file.name = name
    return file
