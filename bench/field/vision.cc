// GradBench's Jacobians from computer vision, written from their definitions.
#include <tuple>
#include <vector>

#include "bench/field/doubles.h"
#include "bench/field/topics.h"

namespace bench::field {
namespace {

using namespace weft;
using doubles::normal;
using doubles::uniform;

Array labels(int seed, Shape shape, int count) {
  return random::randint(random::key(seed), shape, 0, count);
}

// ba: the sparse Jacobian of reprojection errors, in compressed rows.

/// Turns v, or each of its rows, about `axis` by the length of `axis`.
Array turned(Array axis, Array v) {
  const Array squared = sum(axis * axis), angle = sqrt(where(squared == 0, 1, squared)),
              u = axis / angle;
  const Array along = sum(u * v, {.axis = -1, .keepdims = true});
  return where(squared == 0, v + cross(axis, v),
               v * cos(angle) + cross(u, v) * sin(angle) + u * along * (1 - cos(angle)));
}

Array reprojection(Array camera, Array point, Array weight, Array feature) {
  const Array seen = turned(camera[slice(3)], point - camera[slice(3, 6)]);
  const Array flat = seen[slice(2)] / seen[2], r2 = sum(flat * flat);
  return weight * (flat * (1 + camera[9] * r2 + camera[10] * r2 * r2) * camera[6] +
                   camera[slice(7, 9)] - feature);
}

Array weight_error(Array w) { return 1 - w * w; }

struct Scene {
  Array cameras, points, weights, features, camera_of, point_of;
};

/// Gives the values, their columns, and where each row starts.
std::tuple<Array, Array, Array> ba_jacobian(const Scene& s) {
  const int n = s.cameras.shape(0), m = s.points.shape(0), p = s.weights.size();
  const auto [by_camera, by_point, by_weight] = vmap(jacrev<0, 1, 2>(reprojection))(
      s.cameras[s.camera_of], s.points[s.point_of], s.weights, s.features);
  const Array blocks =
      concatenate({by_camera, by_point, by_weight[{ellipsis, newaxis}]}, {.axis = 2});
  const Array own = 11 * n + 3 * m + arange(p);
  const Array columns = concatenate(
      {11 * s.camera_of[{slice(), newaxis}] + arange(11),
       11 * n + 3 * s.point_of[{slice(), newaxis}] + arange(3), own[{slice(), newaxis}]},
      {.axis = 1});
  return {concatenate({ravel(blocks), vmap(grad(weight_error))(s.weights)}),
          concatenate({ravel(broadcast_to(columns[{slice(), newaxis}], {p, 2, 15})), own}),
          concatenate({15 * arange(2 * p), 30 * p + arange(p + 1)})};
}

// ht: the distances from points to spots on a skinned hand, which has a wrist, five fingers of four
// bones, and a forearm.

struct Hand {
  Array relatives, inverse_absolutes, vertices, weights, triangles, triangle_of, points;
};

int parent_of(int bone) { return bone % 4 == 1 ? 0 : bone - 1; }

Array ht(Array theta, Array us, const Hand& h) {
  const Array fingers = theta[slice(6, none)].reshape({5, 4}), nil = zeros({22}, f64),
              one = nil + 1;
  const Array bend = pad(ravel(pad(fingers[{slice(), array({0, 2, 3})}], {{0, 0}, {1, 0}})), 1);
  const Array spread = pad(ravel(pad(fingers[{slice(), slice(1, 2)}], {{0, 0}, {1, 2}})), 1);
  const Array cx = cos(bend), sx = sin(bend), cz = cos(spread), sz = sin(spread);
  const Array joints = stack({cz, -sz * cx, sz * sx, nil, sz, cz * cx, -cz * sx, nil, nil, sx, cx,
                              nil, nil, nil, nil, one},
                             {.axis = 1});
  std::vector<Array> bones = unstack(matmul(h.relatives, joints.reshape({22, 4, 4})));
  for (int b = 1; b < 22; ++b) bones[b] = matmul(bones[parent_of(b)], bones[b]);
  const Array moves = matmul(stack(bones), h.inverse_absolutes)[{slice(), slice(3)}];
  const Array skin =
      turned(theta[slice(3)],
             einsum("vij,vj->vi", einsum("vb,bij->vij", h.weights, moves), h.vertices)) +
      theta[slice(3, 6)];
  const Array shares = concatenate({us, 1 - sum(us, {.axis = 1, .keepdims = true})}, {.axis = 1});
  return ravel(h.points - einsum("nc,nci->ni", shares, skin[h.triangles[h.triangle_of]]));
}

/// Each error depends on its own two `us` alone, so those take two columns.
Array ht_jacobian(Array theta, Array us, const Hand& h) {
  const auto shifted = [&](Array shift) { return ht(theta, us + shift, h); };
  return concatenate({jacfwd(shifted)(zeros({2}, f64)), jacfwd(ht)(theta, us, h)}, {.axis = 1});
}

}  // namespace

std::vector<Workload> vision_workloads() {
  return {
      {"ba_jacobian",
       [] {
         const Array camera = array({0., 0., 0., 0., 0., -10., 400., 0., 0., 0., 0.});
         return jitted(ba_jacobian, Scene{0.1 * normal(0, {49, 11}) + camera, normal(1, {7776, 3}),
                                          uniform(2, {31843}), 100 * normal(3, {31843, 2}),
                                          arange(31843) % 49, arange(31843) % 7776});
       }},
      {"ht_jacobian",
       [] {
         const Hand hand{eye(4, f64) + 0.1 * normal(2, {22, 4, 4}),
                         eye(4, f64) + 0.1 * normal(3, {22, 4, 4}),
                         normal(4, {10000, 4}),
                         uniform(5, {10000, 22}) / 11,
                         labels(6, {1084, 3}, 10000),
                         labels(7, {6400}, 1084),
                         normal(8, {6400, 3})};
         return jitted(ht_jacobian, 0.3 * normal(0, {26}), uniform(1, {6400, 2}) / 2, hand);
       }},
  };
}

}  // namespace bench::field
