// The workloads that train or analyse neural networks.
#include <vector>

#include "bench/workload.h"

namespace bench {
namespace {

using namespace weft;

struct Layer {
  Array w, b;
};
using Layers = std::vector<Layer>;

Layers dense_layers(const std::vector<int>& sizes, double scale = 0.1) {
  Layers layers;
  for (int i = 0; i + 1 < std::ssize(sizes); ++i) {
    const int m = sizes[i], n = sizes[i + 1];
    layers.push_back({scale * normal(10 + 2 * i, {m, n}), scale * normal(11 + 2 * i, {n})});
  }
  return layers;
}

Array dense(const Layer& layer, const Array& x) { return matmul(x, layer.w) + layer.b; }

Array mlp(const Layers& params, Array x) {
  for (std::size_t i = 0; i + 1 < params.size(); ++i) x = tanh(dense(params[i], x));
  return dense(params.back(), x);
}

Array cross_entropy(const Array& logits, const Array& y) {
  return -mean(sum(nn::log_softmax(logits) * nn::one_hot(y, 10), {.axis = -1}));
}

Array mlp_loss(const Layers& params, const Array& x, const Array& y) {
  return cross_entropy(mlp(params, x), y);
}

/// The step is large so that a wrong gradient shows in the outputs.
template <class Params>
Params sgd(const Params& params, const Params& grads) {
  return tree_map([](const Array& p, const Array& g) { return p - 10 * g; }, params, grads);
}

Layers mlp_update(const Layers& params, const Array& x, const Array& y) {
  return sgd(params, grad(mlp_loss)(params, x, y));
}

Call mlp_step(int batch, const Layers& layers) {
  return jitted(mlp_update, layers, normal(0, {batch, layers[0].w.shape(0)}), labels(1, batch, 10));
}

Call sharded_mlp_step() {
  const Sharding rows = on_two_devices({"i"});
  return jitted(mlp_update, device_put(dense_layers({784, 1024, 1024, 10}), on_two_devices({})),
                device_put(normal(0, {128, 784}), rows), device_put(labels(1, 128, 10), rows));
}

Call mlp_pmap_step() {
  const auto step = [](const Layers& params, const Array& x, const Array& y) {
    return sgd(params, psum(grad(mlp_loss)(params, x, y), "i"));
  };
  const Layers params = dense_layers({784, 1024, 1024, 10});
  return pmapped(step, tree_stack({params, params}), normal(0, {2, 64, 784}),
                 labels(1, 128, 10).reshape({2, 64}));
}

struct LeNet {
  Array first, second;
  Layers head;
};

Array lenet_loss(const LeNet& params, const Array& images, const Array& y) {
  const auto block = [](const Array& x, const Array& kernel) {
    const Array features = nn::conv(x, kernel, {.stride = 1, .padding = "valid"});
    return nn::max_pool(nn::relu(features), {2, 2}, {.stride = 2, .padding = "valid"});
  };
  const Array x = block(block(images, params.first), params.second).reshape({-1, 800});
  return cross_entropy(dense(params.head[1], nn::relu(dense(params.head[0], x))), y);
}

Call lenet_step(int batch) {
  const auto step = [](const LeNet& params, const Array& x, const Array& y) {
    return sgd(params, grad(lenet_loss)(params, x, y));
  };
  const LeNet params{0.1 * normal(2, {5, 5, 1, 20}), 0.1 * normal(3, {5, 5, 20, 50}),
                     dense_layers({800, 512, 10})};
  return jitted(step, params, normal(0, {batch, 28, 28, 1}), labels(1, batch, 10));
}

Call per_example_grad_norms(int batch, int width) {
  const auto norm = [](const Layers& params, const Array& x, const Array& y) {
    Array total = 0;
    for (const Array& g : tree_leaves(grad(mlp_loss)(params, x, y))) total += sum(g * g);
    return sqrt(total);
  };
  return jitted(vmap(norm, {.in_axes = {none, 0, 0}}), dense_layers({784, width, 10}),
                normal(0, {batch, 784}), labels(1, batch, 10));
}

Call empirical_ntk(int batch, int width) {
  const auto kernel = [](const Layers& params, const Array& x) {
    const auto output = [](const Layers& p, const Array& row) { return mlp(p, row)[0]; };
    const Layers jacobian = vmap(grad(output), {.in_axes = {none, 0}})(params, x);
    Array total = 0;
    for (const Array& leaf : tree_leaves(jacobian)) {
      const Array rows = leaf.reshape({x.shape(0), -1});
      total += matmul(rows, rows.T());
    }
    return total;
  };
  return jitted(kernel, dense_layers({64, width, width, 1}), normal(0, {batch, 64}));
}

Call attention_grad(int heads, int length) {
  const auto loss = [](const Array& q, const Array& k, const Array& v) {
    const Array weights = nn::softmax(einsum("hqd,hkd->hqk", q, k) / 8);
    return sum(pow(einsum("hqk,hkd->hqd", weights, v), 2));
  };
  const Shape shape = {heads, length, 64};
  return jitted(grad<0, 1, 2>(loss), normal(0, shape), normal(1, shape), normal(2, shape));
}

}  // namespace

void add_sharded_models(std::vector<Workload>& list) {
  add_sharded(list, "sharded_mlp_step", sharded_mlp_step, mlp_pmap_step);
}

std::vector<Workload> model_workloads() {
  return {
      {"mlp_step", [] { return mlp_step(128, dense_layers({784, 1024, 1024, 10})); }},
      {"mlp_pmap_step", mlp_pmap_step},
      {"lenet_step", [] { return lenet_step(256); }},
      {"per_example_grad_norms", [] { return per_example_grad_norms(128, 128); }},
      {"empirical_ntk", [] { return empirical_ntk(256, 128); }},
      {"attention_grad", [] { return attention_grad(8, 512); }},
      {"mlp_step_large", [] { return mlp_step(8192, dense_layers({4096, 4096, 4096, 10}, 0.02)); },
       true},
      {"lenet_step_large", [] { return lenet_step(8192); }, true},
      {"per_example_grad_norms_large", [] { return per_example_grad_norms(2048, 512); }, true},
      {"empirical_ntk_large", [] { return empirical_ntk(2048, 256); }, true},
      {"attention_grad_large", [] { return attention_grad(64, 2048); }, true},
  };
}

}  // namespace bench
