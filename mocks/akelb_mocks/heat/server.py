"""Heat's engine and API in one process: `server.py CONFIG PORT`, run by the Python of Heat's environment."""

import importlib
import sqlite3
import sys
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIServer, make_server


class _Server(ThreadingMixIn, WSGIServer):
    request_queue_size = 64


def _begin_late(_connection: object, cursor: sqlite3.Cursor, sql: str, values: object, *_: object) -> object:
    """Starts a transaction at its first write. SQLite lets a writer wait, unless it has been reading."""
    if sql.startswith(("INSERT", "UPDATE", "DELETE")) and not cursor.connection.in_transaction:
        cursor.execute("BEGIN IMMEDIATE")
    return ("SELECT 1" if sql == "BEGIN" else sql), values


def main(config_file: str, port: str) -> None:
    load = importlib.import_module  # these exist only in Heat's environment, and their order matters
    backend = load("oslo_service.backend")
    backend.init_backend(backend.BackendType.THREADING)
    conf, logs, config = load("oslo_config.cfg").CONF, load("oslo_log.log"), load("heat.common.config")
    logs.register_options(conf)
    conf(["--config-file", config_file], project="heat", default_config_dirs=[])
    logs.setup(conf, "heat")
    load("heat.db.migration").db_sync()
    sqlalchemy = load("sqlalchemy")
    sqlalchemy.event.listen(sqlalchemy.Engine, "before_cursor_execute", _begin_late, retval=True)
    load("heat.common.messaging").setup()
    load("heat.engine.service").EngineService(conf.host, "engine").start()
    make_server("127.0.0.1", int(port), config.load_paste_app("heat-api"), _Server).serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
