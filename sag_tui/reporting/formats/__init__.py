"""One module a format, each with `write(document, stream)`."""
