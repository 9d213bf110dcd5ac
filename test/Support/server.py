"""Runs commands in softmax-run processes that stay alive, since setting up a GPU takes long."""

import atexit
import queue
import subprocess

IDLE = queue.SimpleQueue()


class Server:
    def __init__(self, prefix=()):
        self.process = subprocess.Popen(
            [*prefix, "softmax-run", "--internal-serve"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def call(self, arguments):
        """The command's exit status, and all that it printed."""
        print(*arguments, sep="\t", file=self.process.stdin, flush=True)
        printed = ""
        for line in self.process.stdout:
            if line.startswith("exit status "):
                return int(line.split()[-1]), printed
            printed += line
        return self.process.wait() or 1, printed

    def close(self):
        """The exit status of the process, and what it printed last."""
        printed, _ = self.process.communicate()
        return self.process.returncode, printed


def call(arguments):
    try:
        server = IDLE.get_nowait()
    except queue.Empty:
        server = Server()
    status, printed = server.call(arguments)
    # A fault on the GPU would spoil the context for later commands.
    if status == 0:
        IDLE.put(server)
    else:
        server.close()
    return status, printed


@atexit.register
def close_idle():
    while not IDLE.empty():
        IDLE.get().close()
