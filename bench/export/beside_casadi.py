"""Prints the tables of docs/export.md: main.cc's, and then Weft beside CasADi's generated C.

The function is the field's arm3_grad over 1,000 steps. CasADi gets it in three forms, because its
users trade the size of the code against its speed.
"""

import argparse
import ctypes
import os
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import casadi as ca
import numpy as np

LINKS, STEPS = 3, 1000


def solve_by_cholesky(matrix: Any, right: Any) -> Any:
    upper = ca.chol(matrix)
    return ca.solve(upper, ca.solve(upper.T, right))


def arm_step() -> Any:
    """`arm_step` of bench/field/robotics.cc, with the cost of the step."""
    x, u = ca.SX.sym("x", 2 * LINKS), ca.SX.sym("u", LINKS)
    q, v = x[:LINKS], x[LINKS:]
    mass, bias = ca.SX(LINKS, LINKS), 0.1 * v
    for i in range(LINKS):
        mass[i, i] = LINKS - i
        bias[i] += 9.81 * (LINKS - i) * ca.sin(q[i])
        for j in range(i):
            mass[i, j] = mass[j, i] = (LINKS - i) * ca.cos(q[i] - q[j])
            coupling = (LINKS - i) * ca.sin(q[i] - q[j])
            bias[i] += coupling * v[j] ** 2
            bias[j] -= coupling * v[i] ** 2
    speed = v + 0.01 * solve_by_cholesky(mass, u - bias)
    after = ca.vertcat(q + 0.01 * speed, speed)
    cost = ca.sumsqr(after) + 0.01 * ca.sumsqr(u)
    return ca.Function("step", [x, u], [after, cost], {"cse": True})


def cost_by_loop(torques: Any, state: Any) -> Any:
    step, total = arm_step(), 0
    for k in range(STEPS):
        state, cost = step(state, torques[:, k])
        total += cost
    return total


def cost_by_mapaccum(torques: Any, state: Any) -> Any:
    return ca.sum2(arm_step().mapaccum(STEPS)(state, torques)[1])


FORMS = {
    "`MX`, `mapaccum`": (ca.MX, cost_by_mapaccum),
    "`MX`, a call for each step": (ca.MX, cost_by_loop),
    "`SX`": (ca.SX, cost_by_loop),
}


def load(name: str) -> Any:
    subprocess.run(["cc", "-shared", f"{name}.o", "-lm", "-o", f"{name}.so"], check=True)
    return ctypes.CDLL(f"./{name}.so")[name]


def compiles_within(seconds: float, name: str) -> bool:
    command = ["cc", "-O2", "-march=native", "-fPIC", "-c", f"{name}.c"]
    with subprocess.Popen(command, start_new_session=True) as compiler:
        try:
            if compiler.wait(seconds) != 0:
                raise SystemExit(f"cannot compile {name}.c")
        except subprocess.TimeoutExpired:
            os.killpg(compiler.pid, signal.SIGKILL)
            return False
    return True


def pointers(*arrays: Any) -> list[ctypes.c_void_p]:
    return [ctypes.c_void_p(array.ctypes.data) for array in arrays]


def print_row(label: str, name: str, workspace: int, build: float, call: Callable[[], int]) -> None:
    times = []
    for _ in range(500):
        start = time.perf_counter()
        status = call()
        times.append(time.perf_counter() - start)
        assert status == 0
    size, median = Path(f"{name}.o").stat().st_size, statistics.median(times)
    sizes = f"{size / 1e3:,.1f} | {workspace / 1e3:.0f}"
    print(f"| {label} | {sizes} | {build:.2f} | {1e6 * median:.0f} |", flush=True)


def measure_weft(torques: Any, state: Any) -> Any:
    gradient = np.empty_like(torques)
    workspace = np.empty(np.load("workspace_bytes.npy"), np.uint8)
    function, arguments = load("rollout"), pointers(torques, state, gradient, workspace)
    seconds = float(np.load("seconds.npy"))
    print_row("Weft", "rollout", workspace.nbytes, seconds, lambda: function(*arguments))
    return gradient


def measure_casadi(form: str, torques: Any, state: Any, expected: Any, patience: float) -> None:
    (kind, cost), name = FORMS[form], f"casadi_{list(FORMS).index(form)}"
    start = time.perf_counter()
    u, x = kind.sym("u", LINKS, STEPS), kind.sym("x", 2 * LINKS)
    symbolic = ca.Function(name, [u, x], [ca.gradient(cost(u, x), u)])
    symbolic.generate(f"{name}.c")
    if not compiles_within(patience, name):
        megabytes = Path(f"{name}.c").stat().st_size / 1e6
        print(f"| CasADi, {form} | {megabytes:.1f} MB of C | | over {patience:.0f} | |", flush=True)
        return
    seconds = time.perf_counter() - start

    gradient = np.empty_like(torques)
    integers, reals = np.empty(symbolic.sz_iw(), np.int64), np.empty(symbolic.sz_w())
    inputs = (ctypes.c_void_p * symbolic.sz_arg())(*pointers(torques, state))
    outputs = (ctypes.c_void_p * symbolic.sz_res())(*pointers(gradient))
    function, arguments = load(name), [inputs, outputs, *pointers(integers, reals), 0]
    workspace = integers.nbytes + reals.nbytes
    print_row(f"CasADi, {form}", name, workspace, seconds, lambda: function(*arguments))
    np.testing.assert_allclose(gradient, expected, atol=1e-8 * abs(expected).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weft", type=Path, required=True, help="the program of main.cc")
    parser.add_argument("--patience", type=float, default=60, help="seconds for the C compiler")
    options = parser.parse_args()
    weft = options.weft.resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        one_thread = os.environ | {"WEFT_BACKEND": "cpu", "OMP_NUM_THREADS": "1"}
        subprocess.run([weft], env=one_thread, check=True)
        torques, state = np.load("torques.npy"), np.load("start.npy")
        print("\n| | Object, kB | Workspace, kB | Build, s | Call, µs |\n|---|--:|--:|--:|--:|")
        expected = measure_weft(torques, state)
        for form in FORMS:
            measure_casadi(form, torques, state, expected, options.patience)


if __name__ == "__main__":
    main()
