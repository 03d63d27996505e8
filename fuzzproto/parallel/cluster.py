"""Connects to the Dask cluster that the campaign file names, or starts one on loopback."""

import logging
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from fuzzproto.errors import JobError

DaskClient = Any  # Dask's, which has few annotations

_CONNECTING_SECONDS = 15
_LOOPBACK = "127.0.0.1"
_QUIET = {  # nothing is served over HTTP, and nothing is sampled
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
}


class ClusterSettings(NamedTuple):
    scheduler: str
    ca: str | None = None
    cert: str | None = None
    key: str | None = None


@contextmanager
def connected(settings: ClusterSettings | None, workers: int) -> Iterator[DaskClient]:
    """A local cluster has so many `workers`. They are threads, since each engine gets a process anyway."""
    import dask.config
    import distributed

    with dask.config.set(_QUIET), ExitStack() as stack:
        logging.getLogger("distributed").setLevel(logging.CRITICAL + 1)  # we say what matters ourselves
        logging.getLogger("tornado").setLevel(logging.CRITICAL + 1)
        if settings:
            yield stack.enter_context(_client_of(settings))
            return
        cluster = distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=False,
            host=_LOOPBACK,
            protocol="tls://",
            security=True,  # keys made for the occasion, or any user of this machine could send it code
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            silence_logs=logging.CRITICAL + 1,
        )
        yield stack.enter_context(distributed.Client(stack.enter_context(cluster), set_as_default=False))


def _client_of(settings: ClusterSettings) -> DaskClient:
    import distributed

    keys = {"tls_ca_file": settings.ca, "tls_client_cert": settings.cert, "tls_client_key": settings.key}
    security = distributed.Security(require_encryption=True, **keys) if settings.ca else None
    try:
        if security:
            security.get_connection_args("client")
    except (OSError, ValueError) as error:
        raise JobError(f"cannot use the cluster's ca, cert and key, which must be in PEM: {error}") from None
    try:
        return distributed.Client(
            settings.scheduler, security=security, timeout=_CONNECTING_SECONDS, set_as_default=False
        )
    except (OSError, ssl.SSLError) as error:
        raise JobError(
            f"cannot reach the scheduler at {settings.scheduler}: {error.__cause__ or error}; "
            "check that it runs, and that one authority has signed its certificate and yours"
        ) from None
