"""Heat's engine and API in one process: `server.py CONFIG PORT`, run by the Python of Heat's environment."""

import importlib
import sys
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIServer, make_server


class _Server(ThreadingMixIn, WSGIServer):
    request_queue_size = 64


def main(config_file: str, port: str) -> None:
    load = importlib.import_module  # these exist only in Heat's environment, and their order matters
    backend = load("oslo_service.backend")
    backend.init_backend(backend.BackendType.THREADING)
    conf, logs, config = load("oslo_config.cfg").CONF, load("oslo_log.log"), load("heat.common.config")
    logs.register_options(conf)
    conf(["--config-file", config_file], project="heat", default_config_dirs=[])
    logs.setup(conf, "heat")
    load("heat.common.messaging").setup()
    load("heat.db.migration").db_sync()
    load("heat.engine.service").EngineService(conf.host, "engine").start()
    make_server("127.0.0.1", int(port), config.load_paste_app("heat-api"), _Server).serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
