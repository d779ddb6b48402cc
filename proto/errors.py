"""The errors that users can catch. They are the same embedded and remote."""


class PackshotError(Exception):
    """Base of every error that Packshot raises on purpose."""


class InvalidArgumentError(PackshotError, ValueError):
    """An id, an option or metadata that cannot be used."""


class ImageError(PackshotError):
    """A picture that cannot be read or decoded."""


class ManifestError(PackshotError):
    """A folder or manifest that cannot be read as a list of products."""


class SyncRefusedError(ManifestError):
    """A sync would remove so much that its sources are probably cut short. Nothing was changed."""


class CatalogError(PackshotError):
    """A catalog that is damaged, closed, of another format, or cannot be written."""


class CatalogNotFoundError(CatalogError):
    """The folder holds no catalog."""


class UnavailableError(PackshotError):
    """A server or a shard cannot answer just now. The same call may be tried again."""


class CatalogReplacedError(CatalogError, UnavailableError):
    """The files that were opened are no longer the folder's, as after `reindex`. Nothing was written."""


class OverloadedError(UnavailableError):
    """The server has more requests than it can answer in time, and has not begun this one."""


class ShardUnavailableError(UnavailableError):
    """No replica of a shard answers or, for a write, not all of them do. The message names the shard."""


class DeadlineError(UnavailableError):
    """The call's time ran out. A write may or may not have been applied."""


class AccessError(PackshotError):
    """A key that is missing or wrong, or that does not allow this call."""


class ClusterError(PackshotError):
    """A server or a cluster that cannot be started, found, stopped or repaired."""


class BackupError(PackshotError):
    """A backup file that is damaged, or that does not fit the catalog."""
