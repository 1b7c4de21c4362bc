/* Swings a pendulum up and balances it. This is plain C, and links nothing but the two objects. */
#include <stdio.h>

#include "replan.h"
#include "simulate.h"

static char planner[REPLAN_WORKSPACE_BYTES], simulator[SIMULATE_WORKSPACE_BYTES];

int main(void) {
  static const char* const explanations[] = REPLAN_STATUSES;
  const double pi = 3.141592653589793;
  double torques[REPLAN_LENGTH_OF_torques] = {0};
  double angle = 0.1, speed = 0;
  if (!replan_supported()) {
    fputs("the controller was exported for a newer processor\n", stderr);
    return 1;
  }
  puts(" time   angle   speed  torque");
  for (int step = 0; step < 100; ++step) {
    const int status = replan(torques, &angle, &speed, torques, planner);
    if (status != 0) {
      fprintf(stderr, "%s\n", explanations[status]);
      return 1;
    }
    if (step % 20 == 0) printf("%5.1f %7.3f %7.3f %7.3f\n", step * 0.05, angle, speed, torques[0]);
    simulate(&angle, &speed, &torques[0], &angle, &speed, simulator);
  }
  printf("from upright: %.4f\n", angle > 0 ? angle - pi : angle + pi);
  return 0;
}
