// For a program that uses Eigen: `array(expression)`, `to_eigen<Matrix>(x)`, and matrices whose
// scalar is `Array`. See docs/exchange.md.
#pragma once

#include "weft/library/eigen/conditions.h"
#include "weft/library/eigen/conversions.h"
#include "weft/library/eigen/scalar.h"
#include "weft/library/eigen/solvers.h"
#include "weft/weft.h"
