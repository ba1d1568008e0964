"""`akelb run`."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Callable

import structlog

from akelb import config as configuration
from akelb.cli import logs
from akelb.cli.options import ConfigFile, open_device
from akelb.config import Config
from akelb.controller.controller import Controller
from akelb.controller.running import Runner
from akelb.errors import AccessDenied, AkelbError, NotLeader, Unavailable
from akelb_drivers.bigip import BigIP, Environment
from akelb_drivers.kube import KubeCluster
from akelb_drivers.kube.lease import Lease, default_namespace

log = structlog.get_logger()


def run(config_file: ConfigFile) -> None:
    """Run this cluster's controller, until interrupted."""
    config = configuration.load(config_file)
    config.bigip.read_password()
    logs.configure(config.log_level)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        # Setting an Event from a handler can deadlock with a main thread that is about to wait for it.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())

    with contextlib.closing(KubeCluster(config.kubeconfig)) as cluster:
        lease = _lease(config, cluster)
        env = Environment(fence=lease.check) if lease else Environment()
        with open_device(config, env) as device:
            _refuse_bad_credentials(config, cluster.uid, device.versions)
            if lease is not None and not lease.acquire(stop):
                return
            try:
                _lead(Controller(config, cluster, device), device, lease, stop)
            finally:
                if lease is not None:
                    lease.release()


def _lease(config: Config, cluster: KubeCluster) -> Lease | None:
    election = config.leader_election
    if not election.enabled:
        return None
    identity = f"{socket.gethostname()}_{os.getpid()}"
    return Lease(cluster, election.namespace or default_namespace(), election.name, identity)


def _refuse_bad_credentials(config: Config, *requests: Callable[[], object]) -> None:
    """A side that is merely down is waited for. A pod also waits for a mended password, without trying
    the wrong one again: restarts would lock the account."""
    for request in requests:
        try:
            request()
        except AccessDenied as error:
            if config.kubeconfig is not None:
                raise
            log.error("access_denied", error=str(error))
        except Unavailable as error:
            log.warning("waiting", error=str(error))


def _lead(controller: Controller, device: BigIP, lease: Lease | None, stop: threading.Event) -> None:
    def stop_when_deposed(lease: Lease) -> None:
        lease.lost.wait()
        stop.set()

    if lease is not None:
        threading.Thread(target=stop_when_deposed, args=[lease], daemon=True).start()
    log.info("controller_started", cluster=controller.config.cluster)
    Runner(controller, stop).run()
    if lease is not None and lease.lost.is_set():
        raise NotLeader("this replica has lost the lease, and exits so that it can start afresh")
    if controller.syncer.error is None:
        with contextlib.suppress(AkelbError):
            device.maintain(flush=True)
    log.info("controller_stopped")
