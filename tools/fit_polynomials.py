"""Fits the polynomials of lowering/codegen/math with Remez's algorithm. It needs mpmath.

python tools/fit_polynomials.py > lowering/codegen/math/coefficients.h && ./dev format
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import mpmath as mp

Real: TypeAlias = Any
Curve: TypeAlias = Callable[[Real], Real]

mp.mp.dps = 60
GRID_POINTS = 400


@dataclass
class Fit:
    """P approximates `target` so that the error of the whole function, which is P's error times
    `weight`, stays below `tolerance` machine epsilons."""

    name: str
    meaning: str
    target: Curve
    weight: Curve
    tolerance: float
    interval: tuple[Real, Real]
    # The end of the interval for f32, if it comes sooner.
    f32_end: Real = None


def relative(name: str, meaning: str, target: Curve, *rest: Any) -> Fit:
    return Fit(name, meaning, target, lambda x: 1 / abs(target(x)), *rest)


def odd(name: str, function: Curve, text: str, tolerance: float, end: Real) -> Fit:
    return Fit(
        name,
        f"{text} = x + x^3 P(x^2) for |x| <= {mp.nstr(end, 3)}",
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        tolerance,
        (0, end**2),
    )


def atanh_rest(z: Real) -> Real:
    return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z


def scaled_erfc(t: Real) -> Real:
    x = 3 * (1 + t) / (1 - t)
    return mp.erfc(x) * mp.exp(x * x) * (1 + 2 * x)


def erfinv_ratio(w: Real) -> Real:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def stirling_rest(z: Real) -> Real:
    x = 1 / mp.sqrt(z)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def digamma_rest(z: Real) -> Real:
    x = 1 / mp.sqrt(z)
    return (mp.log(x) - 1 / (2 * x) - mp.digamma(x)) / z


HALF_LN2 = (-0.3467, 0.3467)
ATANH_RANGE = (0, 0.1716**2)
STIRLING_RANGE = (0, 1 / 4.5**2)

# fmt: off
FITS = [
    Fit("Exp", "exp(x) = 1 + x P(x) for |x| <= log(2) / 2",
        lambda x: mp.expm1(x) / x, lambda x: abs(x) / mp.exp(x), 0.8, HALF_LN2),
    Fit("Expm1", "expm1(x) = x + x^2 P(x) for |x| <= log(2) / 2",
        lambda x: (mp.expm1(x) - x) / x**2, lambda x: x**2 / abs(mp.expm1(x)), 0.12, HALF_LN2),
    odd("Sinh", mp.sinh, "sinh(x)", 0.5, 1),
    Fit("Log1p", "log1p(x) = x + x^2 P(x) for 1 + x between sqrt(1/2) and sqrt(2)",
        lambda x: (mp.log1p(x) - x) / x**2, lambda x: x**2 / abs(mp.log1p(x)), 0.5,
        (-0.2929, 0.4143)),
    Fit("Atanh", "2 atanh(x) = 2 x + x^3 P(x^2) for |x| <= 0.1716",
        atanh_rest, lambda z: z / 2, 0.1, ATANH_RANGE),
    Fit("AtanhTail", "2 atanh(x) = 2 x + 2/3 x^3 + x^5 P(x^2) there, to ten more bits",
        lambda z: (atanh_rest(z) - mp.mpf(2) / 3) / z, lambda z: z * z / 2, 2**-11, ATANH_RANGE),
    odd("Sin", mp.sin, "sin(x)", 0.2, 0.8),
    Fit("Cos", "cos(x) = 1 + x^2 P(x^2) for |x| <= 0.8",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, lambda z: z / mp.cos(mp.sqrt(z)), 0.4, (0, 0.64)),
    odd("Atan", mp.atan, "atan(x)", 0.5, 1),
    Fit("Erf", "erf(x) = x + x P(x^2) for |x| <= 1",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        0.4, (0, 1)),
    Fit("LogErfc", "erf(1 + x) = 1 - exp(P(x)) for x from 0 to 3 in f32, and to 5 in f64",
        lambda x: mp.log(mp.erfc(1 + x)), lambda x: mp.erfc(1 + x) + 1e-12, 0.2, (0, 5), 3),
    relative("ScaledErfc",
             "erfc(x) = exp(-x^2) P((x - 3) / (x + 3)) / (1 + 2 x) from 0.5 until it underflows",
             scaled_erfc, 1, (-0.715, 0.81), 0.56),
    relative("ErfinvCentre", "erfinv(x) = x P(w - 3) for w = -log(1 - x^2) up to 6.25",
             lambda t: erfinv_ratio(t + 3), 1.5, (-3, 3.25)),
    relative("ErfinvTail", "erfinv(x) = x P(sqrt(w) - 3.5) for larger w",
             lambda t: erfinv_ratio((t + 3.5) ** 2), 1.5, (-1, 2.51), 0.5),
    relative("Lgamma", "lgamma(2 + x) = x P(x) for |x| <= 1/2",
             lambda x: mp.loggamma(2 + x) / x, 0.3, (-0.5, 0.5)),
    Fit("Stirling", "lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x^2) / x from 4.5",
        stirling_rest, mp.sqrt, 0.5, STIRLING_RANGE),
    Fit("Digamma", "digamma(2 + x) = P(x) for |x| <= 1/2",
        lambda x: mp.digamma(2 + x), lambda x: 1, 0.2, (-0.5, 0.5)),
    Fit("DigammaTail", "digamma(x) = log(x) - 1 / (2 x) - P(1 / x^2) / x^2 from 4.5",
        digamma_rest, lambda z: z, 0.3, STIRLING_RANGE),
]
# fmt: on


def extrema(errors: list[Real], count: int) -> list[int]:
    """The places of `count` large errors that alternate in sign."""
    peaks: list[int] = []
    for place, error in enumerate(errors):
        if not peaks or (error > 0) != (errors[peaks[-1]] > 0):
            peaks.append(place)
        elif abs(error) > abs(errors[peaks[-1]]):
            peaks[-1] = place
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(samples: list[tuple[Real, Real, Real]], terms: int, limit: Real) -> list[Real] | None:
    """The best polynomial for (x, y, weight) samples, or None if its error exceeds the limit."""
    places = [(2 * i + 1) * GRID_POINTS // (2 * terms + 2) for i in range(terms + 1)]
    while True:
        reference = [samples[place] for place in places]
        rows = [
            [x**power for power in range(terms)] + [(-1) ** i / weight]
            for i, (x, _, weight) in enumerate(reference)
        ]
        *coefficients, level = mp.lu_solve(rows, [y for _, y, _ in reference])
        if abs(level) > limit:  # No polynomial of this degree does better than the level.
            return None
        errors = [
            (mp.fsum(c * x**power for power, c in enumerate(coefficients)) - y) * weight
            for x, y, weight in samples
        ]
        if max(map(abs, errors)) < 1.001 * abs(level):
            return list(coefficients)
        places = extrema(errors, terms + 1)


def shortest_polynomial(fit: Fit, mantissa_bits: int, end: Real) -> list[float]:
    start = mp.mpf(fit.interval[0])
    nodes = (mp.sinpi(mp.mpf(i + 0.5) / (2 * GRID_POINTS)) ** 2 for i in range(GRID_POINTS))
    grid = [start + (end - start) * node for node in nodes]
    samples = [(x, fit.target(x), mp.mpf(fit.weight(x))) for x in grid]
    for terms in range(1, 40):
        if coefficients := remez(samples, terms, mp.ldexp(fit.tolerance, -mantissa_bits)):
            return [float(coefficient) for coefficient in coefficients]
    raise ValueError(f"no polynomial fits {fit.name}")


def f32_text(value: float) -> str:
    return f"{struct.unpack('f', struct.pack('f', value))[0]:.9g}"


def main() -> None:
    print("// The numbers behind the vector math. Written by tools/fit_polynomials.py.")
    print("#pragma once\n\n#include <cstdint>\n")
    print('#include "weft/lowering/codegen/math/floats.h"\n\nnamespace weft::lowering::math {\n')
    for fit in FITS:
        narrow = map(f32_text, shortest_polynomial(fit, 23, fit.f32_end or fit.interval[1]))
        wide = map(repr, shortest_polynomial(fit, 52, fit.interval[1]))
        print(f"/// {fit.meaning}.\ninline constexpr Polynomial k{fit.name}Fit = {{")
        print(f"{{{', '.join(narrow)}}},\n{{{', '.join(wide)}}}}};\n")
    with mp.workprec(1400):
        bits = int(mp.ldexp(2 / mp.pi, 64 * 19))
    words = (f"0x{bits >> 64 * place & 2**64 - 1:016x}" for place in reversed(range(20)))
    print("/// The bits of 2 / pi. The binary point follows the first word.")
    print(f"inline constexpr std::uint64_t kTwoOverPiBits[] = {{{', '.join(words)}}};\n")
    print("}  // namespace weft::lowering::math")


if __name__ == "__main__":
    main()
