#include "weft/library/solvers/steppers.h"

#include <array>
#include <span>
#include <vector>

#include "weft/ir/factorisations.h"
#include "weft/library/solvers/derivatives.h"

namespace weft::detail::solving {
namespace {

/// The sum of the stages times their weights, of which the first is not 0.
Vector combined(std::span<const double> weights, const std::vector<Vector>& stages) {
  Vector total = real(weights[0]) * stages[0];
  for (std::size_t i = 1; i < stages.size(); ++i) {
    if (weights[i] != 0) total = total + real(weights[i]) * stages[i];
  }
  return total;
}

struct RungeKuttaStage {
  double time;
  std::array<double, 6> weights;
};

/// The stages after the first. The last one is at the result.
constexpr RungeKuttaStage kDormandPrinceStages[] = {
    {1. / 5, {1. / 5}},
    {3. / 10, {3. / 40, 9. / 40}},
    {4. / 5, {44. / 45, -56. / 15, 32. / 9}},
    {8. / 9, {19372. / 6561, -25360. / 2187, 64448. / 6561, -212. / 729}},
    {1, {9017. / 3168, -355. / 33, 46732. / 5247, 49. / 176, -5103. / 18656}},
    {1, {35. / 384, 0, 500. / 1113, 125. / 192, -2187. / 6784, 11. / 84}}};
constexpr double kDormandPrinceError[] = {71. / 57600,      0,         -71. / 16695, 71. / 1920,
                                          -17253. / 339200, 22. / 525, -1. / 40};

Stepped dormand_prince(const Field& f, const Vector& y, const Vector& slope, const Array& t,
                       const Array& size) {
  std::vector<Vector> slopes{slope};
  Vector point;
  for (const auto& [time, weights] : kDormandPrinceStages) {
    point = y + size * combined(weights, slopes);
    slopes.push_back(f(point, t + time * size));
  }
  return {point, size * combined(kDormandPrinceError, slopes), slopes.back()};
}

/// With step size h, a stage k solves
///   (1 - h gamma J) k = h gamma (f(y + sum a k, t + h time) + h drift df/dt) + gamma sum c k.
struct RosenbrockStage {
  double time, drift;
  std::array<double, 5> a, c;
};

constexpr double kGamma = 0.25;
/// The stages after the first, whose drift is gamma. The last one is the error.
constexpr RosenbrockStage kRodasStages[] = {
    {0.386, -0.1043, {1.544}, {-5.6688}},
    {0.21,
     0.1035,
     {0.9466785280815826, 0.2557011698983284},
     {-2.430093356833875, -0.2063599157091915}},
    {0.63,
     -0.0362,
     {3.314825187068521, 2.896124015972201, 0.9986419139977817},
     {-0.1073529058151375, -9.594562251023355, -20.47028614809616}},
    {1,
     0,
     {1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950},
     {7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160}},
    {1,
     0,
     {1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950, 1},
     {8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136,
      -6.058818238834054}}};

Stepped rodas(const Field& f, const Vector& y, const Vector& /*slope*/, const Array& t,
              const Array& size) {
  const std::int64_t n = y.size();
  const DType dtype = y.dtype();
  // The last argument moves the time.
  const VectorFunction with_time = [&](const Vector& both) {
    return f({before(both.leaves, std::ssize(y.leaves))},
             t + strict::convert(both.leaves.back(), f64));
  };
  const DenseDerivative at =
      dense_derivative(with_time, {joined(y.leaves, Arrays{scalar_of(0, dtype)})});
  // Along an infinite slope, as that of sqrt(y) at 0, the step is an explicit one.
  const Array slopes = where(isfinite(at.slopes), at.slopes, 0);
  const Vector drift = size * unravelled(slopes[n], y);

  const Array share = kGamma * size;
  const Array matrix =
      eye(n, dtype) - as_chosen(strict::convert(share, dtype)) * slopes[slice(n)].T();
  const Arrays lu = bind_all(ir::kLu, {&matrix, 1});
  const auto solved = [&](const Vector& side) {
    const Array column = strict::reshape(ravelled(side, dtype), {n, 1});
    return unravelled(ravel(bind_one(ir::kLuSolve({}), {matrix, lu[0], lu[1], column})), y);
  };

  std::vector<Vector> stages{solved(share * (unravelled(at.value, y) + real(kGamma) * drift))};
  Vector point;
  for (const RosenbrockStage& stage : kRodasStages) {
    point = y + combined(stage.a, stages);
    Vector slope = f(point, t + stage.time * size);
    if (stage.drift != 0) slope = slope + real(stage.drift) * drift;
    stages.push_back(solved(share * slope + real(kGamma) * combined(stage.c, stages)));
  }
  return {point + stages.back(), stages.back(), {}};
}

}  // namespace

const Stepper kDormandPrince{dormand_prince, 5, true};
const Stepper kRodas{rodas, 4, false};

}  // namespace weft::detail::solving
