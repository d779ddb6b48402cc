"""The errors that users can catch. They are the same embedded and remote."""


class PackshotError(Exception):
    """Base of every error that Packshot raises on purpose."""


class InvalidArgumentError(PackshotError, ValueError):
    """An id, an option or metadata that cannot be used."""


class ImageError(PackshotError):
    """A picture that cannot be read or decoded."""


class ManifestError(PackshotError):
    """A folder or manifest that cannot be read as a list of products."""


class CatalogError(PackshotError):
    """A catalog that is damaged, closed, of another format, or cannot be written."""


class CatalogNotFoundError(CatalogError):
    """The folder holds no catalog."""
