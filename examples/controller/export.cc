// A model-predictive controller for a pendulum whose motor is too weak to lift it directly. This
// program differentiates the model through its rollout, and exports two functions for main.c.
#include <iostream>
#include <string>
#include <tuple>
#include <utility>

#include <weft/weft.h>

using namespace weft;

constexpr int kHorizon = 30, kIterations = 30;
constexpr double kTimeStep = 0.05, kGravity = 9.81, kMaxTorque = 5;

/// The angle is 0 when it hangs down.
struct Pendulum {
  Array angle, speed;
};

Pendulum advance(Pendulum now, Array torque) {
  const Array speed = now.speed + kTimeStep * (torque - kGravity * sin(now.angle));
  return {now.angle + kTimeStep * speed, speed};
}

Array cost_of(Array torques, Pendulum start) {
  const auto step = [](Pendulum now, Array torque) {
    const Pendulum next = advance(now, torque);
    return std::pair{next,
                     1 + cos(next.angle) + 0.01 * square(next.speed) + 0.001 * square(torque)};
  };
  return sum(scan(step, start, torques).second);
}

/// Drops the torque that has been used, and improves the others by steps down the gradient. Each
/// step tries eight lengths side by side, and takes the best.
Array replan(Array torques, Pendulum now) {
  const Array rates = 4 * pow(0.25, arange(8, f64));
  const auto cost = [&](Array plan) { return cost_of(plan, now); };
  const auto improve = [&](Array, Array plan) {
    const Array trials = clip(plan - outer(rates, grad(cost)(plan)), -kMaxTorque, kMaxTorque);
    return trials[argmin(vmap(cost)(trials))];
  };
  return fori_loop(0, kIterations, improve, pad(torques[slice(1, none)], {{0, 1}}));
}

/// `weft_add_library` runs this in the folder for the files, and passes the target.
int main(int argc, char** argv) try {
  const std::string target = argc > 1 ? argv[1] : "native";
  const Array number = zeros({}, f64);
  const Pendulum state{number, number};
  aot::save("replan", replan, std::tuple{zeros({kHorizon}, f64), state},
            {.target = target, .argument_names = {"torques", "now"}});
  aot::save("simulate", advance, std::tuple{state, number},
            {.target = target, .argument_names = {"now", "torque"}});
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
