"""Actors are threads, of which one runs at a time. So a seed decides the whole interleaving."""

import threading

STUCK = 120  # real seconds


class Killed(BaseException):
    """Ends an actor as SIGKILL would: whatever it tries on its way out raises this again."""


class Actor:
    """Subclasses give `run`, and call `pause` wherever another actor may come in between."""

    def __init__(self, name, clock):
        self.name, self.clock = name, clock
        self.wake = clock.now
        self.killed = self.done = False
        self._failure = None
        self._go, self._back = threading.Lock(), threading.Lock()
        self._go.acquire()
        self._back.acquire()
        self._thread = threading.Thread(target=self._main, daemon=True)
        self._thread.start()

    def due(self):
        """When it can run next."""
        return self.wake

    def resume(self):
        """Runs it to its next pause, and raises what it raised."""
        self._go.release()
        if not self._back.acquire(timeout=STUCK):
            raise TimeoutError(f"{self.name} neither pauses nor ends")
        if self.done:
            self._thread.join()
        if self._failure:
            raise self._failure

    def pause(self, seconds=0):
        self.require_alive()
        self.wake = self.clock.now + seconds
        self._back.release()
        self._go.acquire()
        self.require_alive()

    def require_alive(self):
        if self.killed:
            raise Killed

    def kill(self):
        self.killed = True
        if not self.done:
            self.resume()

    def _main(self):
        self._go.acquire()
        try:
            self.require_alive()
            self.run()
        except Killed:
            pass
        except BaseException as error:
            self._failure = error
        self.done = True
        self._back.release()
