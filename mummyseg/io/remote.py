"""A Zarr store on a web or S3 server, by obstore. A chunk that cannot be had is an error, and never blank."""

import asyncio
import os
import re
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

import obstore
from zarr.storage import ObjectStore

from ..core.addresses import Address
from ..core.errors import InputError, MummysegError

# obstore repeats a request that fails. These pauses, in seconds, are for an answer that breaks off.
_PAUSES = (0.2, 1, 3, 10)
_RETRIES: Any = {"max_retries": 4, "retry_timeout": timedelta(seconds=60)}
_CLIENT: Any = {"allow_http": True, "connect_timeout": "10s", "timeout": "300s"}
_METADATA = ("zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata")
_CAUSES = {
    "invalidcertificate": "its certificate is not trusted; SSL_CERT_FILE can name your site's",
    "connectionrefused": "the connection is refused",
    "dnserror": "no such host is known",
    "timedout": "it does not answer",
    "redirect": "it lies elsewhere, or in another region",
}
_REFUSALS = (obstore.exceptions.PermissionDeniedError, obstore.exceptions.UnauthenticatedError)


class RemoteStore(ObjectStore[Any]):
    address: Address
    is_patient: bool

    @classmethod
    def at(cls, address: Address, is_patient: bool = True) -> "RemoteStore":
        """Without patience, a mistyped address fails quickly."""
        if urlsplit(address).scheme == "s3":
            # Without keys, obstore would ask a cloud's metadata service for some.
            is_public = "AWS_ACCESS_KEY_ID" not in os.environ
            backend: Any = obstore.store.S3Store.from_url(
                address, skip_signature=is_public, client_options=_CLIENT, retry_config=_RETRIES
            )
        else:
            backend = obstore.store.HTTPStore.from_url(address, client_options=_CLIENT, retry_config=_RETRIES)
        store = cls(backend, read_only=True)
        store.address, store.is_patient = address, is_patient
        return store

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        pauses = iter(_PAUSES if self.is_patient else _PAUSES[:1])
        while True:
            try:
                return await super().get(key, prototype, byte_range)
            except _REFUSALS as error:
                # Zarr tries the names of both its formats, and a bucket that may not be listed forbids the others.
                if key.endswith(_METADATA):
                    return None
                raise self.failure(key, error) from error
            except obstore.exceptions.BaseError as error:
                if (pause := next(pauses, None)) is None:
                    raise self.failure(key, error) from error
                await asyncio.sleep(pause)

    def stamp(self, key: str) -> str:
        """Changes when that file is written anew."""
        try:
            found = obstore.get(self.store, key).meta
        except obstore.exceptions.BaseError as error:
            raise self.failure(key, error) from error
        return str((found["size"], found["e_tag"], found["last_modified"].timestamp()))

    def failure(self, key: str, error: Exception) -> MummysegError:
        if isinstance(error, _REFUSALS):
            return InputError(f"The server refuses {self.address}/{key}. {access_mend(self.address)}")
        details = re.sub(r"\W", "", str(error)).casefold()
        cause = next((cause for words, cause in _CAUSES.items() if words in details), None)
        status = re.search(r"status code: (\d+)", str(error))
        cause = cause or (f"the server answers {status[1]}" if status else "the connection is lost")
        return InputError(f"Cannot fetch {self.address}/{key} ({cause}). {access_mend(self.address)}")


def access_mend(address: Address) -> str:
    if address.startswith("s3:"):
        return "Check the address, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL."
    return "Check the address, and that it needs no login."
