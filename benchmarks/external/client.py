"""Finding a peer's interpreter, and asking its script for fits."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

from benchmarks.harness import Contender, Timed

type Setting = tuple[str, float]
type Arrays = Mapping[str, np.ndarray]


@dataclass
class ExternalPeer:
    """A package and its script.

    Attributes:
        variable: the environment variable that names its interpreter. Without it, that is this
            Python, or the Rscript on the path.
    """

    name: str
    package: str
    script: str
    variable: str
    _process: subprocess.Popen[str] | None = field(default=None, init=False)

    @property
    def _in_r(self) -> bool:
        return self.script.endswith(".R")

    @property
    def _interpreter(self) -> str:
        return os.environ.get(self.variable, "Rscript" if self._in_r else sys.executable)

    def installed(self) -> bool:
        """Whether the interpreter exists and has the package."""
        if self._in_r:
            check = ["-e", f"quit(status = system.file(package = '{self.package}') == '')"]
        else:
            check = ["-c", f"import importlib.util as u; exit(not u.find_spec('{self.package}'))"]
        if not shutil.which(self._interpreter):
            return False
        return subprocess.run([self._interpreter, *check]).returncode == 0

    def contender[Data](
        self,
        arrays: Callable[[Data], Arrays],
        settings: Sequence[Sequence[Setting]],
        share: float = 1,
    ) -> Contender:
        """This peer, working on the arrays that are made of a workload's data."""

        def prepare(data: Data, setting: Setting) -> Callable[[], Timed]:
            if self._process is None:
                self._start(arrays(data), setting[0])
            return lambda: self._run(*setting)

        return Contender(
            self.name, prepare, settings=settings, share=share, installed=self.installed
        )

    def _start(self, arrays: Arrays, method: str) -> None:
        """Start the script, which ends when this process does, and let it compile untimed."""
        with tempfile.TemporaryDirectory() as folder:
            for name, values in arrays.items():
                np.asarray(values, np.float64).tofile(Path(folder, name))
            script, shape = Path(__file__).with_name(self.script), map(str, arrays["x"].shape)
            self._process = subprocess.Popen(
                [self._interpreter, script, folder, *shape],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                env=os.environ | {"PYTHONWARNINGS": "ignore"},
            )
            self._run(method, 1.0)

    def _run(self, method: str, tolerance: float) -> Timed:
        # The harness limits its own threads for some trials, and the script follows it.
        threads = min(pool["num_threads"] for pool in threadpool_info())
        print(method, tolerance, threads, file=self._process.stdin, flush=True)
        # A peer may print lines of its own.
        replies = (line.split()[1:] for line in self._process.stdout if line.startswith("reply "))
        if not (reply := next(replies, None)):
            raise RuntimeError(f"{self.name}'s script stopped. Its own message is above.")
        seconds, peak_memory, blas, *answer = reply
        return Timed(np.array(answer, float), float(seconds), float(peak_memory), blas)


BIOGEME = ExternalPeer("Biogeme", "biogeme", "fit_biogeme.py", "BIOGEME_PYTHON")
FIRTHMODELS = ExternalPeer("firthmodels", "firthmodels", "fit_firthmodels.py", "FIRTHMODELS_PYTHON")
LARCH = ExternalPeer("Larch", "larch", "fit_larch.py", "LARCH_PYTHON")
MLOGIT = ExternalPeer("mlogit", "mlogit", "fit_mlogit.R", "MLOGIT_RSCRIPT")
TORCH_CHOICE = ExternalPeer(
    "torch-choice", "torch_choice", "fit_torch_choice.py", "TORCH_CHOICE_PYTHON"
)
