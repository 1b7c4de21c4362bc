// A program written against the second release, which uses what that adds to the public API. Every
// later release must compile and pass it as it is, so never edit it.
//
//   release_2 SAVED SCRATCH   checks the files in SAVED, and new ones that it writes to SCRATCH
#include <array>
#include <cmath>
#include <complex>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <list>
#include <memory>
#include <numbers>
#include <span>
#include <sstream>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include <weft/dlpack.h>
#include <weft/eigen.h>
#include <weft/weft.h>

using namespace weft;
using namespace std::complex_literals;

namespace {

using Numbers = std::vector<double>;
using Path = std::filesystem::path;

int failures = 0;

void check(bool holds, Location location = Location::current()) {
  if (holds) return;
  ++failures;
  std::cerr << location.file_name() << ":" << location.line() << ": failed\n";
}

/// The elements of `x`, in any shape and real dtype, are these.
void is(const Array& x, const Numbers& expected, Location location = Location::current()) {
  const Numbers actual = x.to_vector<double>();
  bool agree = actual.size() == expected.size();
  for (std::size_t i = 0; agree && i < actual.size(); ++i) {
    agree = std::abs(actual[i] - expected[i]) <= 1e-5 * (1 + std::abs(expected[i]));
  }
  if (!agree) std::cerr << x << "\n";
  check(agree, location);
}

void is(const Array& x, double expected, Location location = Location::current()) {
  is(x, Numbers{expected}, location);
}

/// Each real part, followed by its imaginary one.
Array parts(const Array& z) { return stack({real(z), imag(z)}, {.axis = -1}); }

std::string contents(const Path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

bool has(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

Array cube(const Array& x) { return x * x * x; }
Array vec() { return array({1.0, 2.0, 3.0}); }
Array matrix() { return array({{1.0, 2.0}, {3.0, 4.0}}); }

struct Norm {
  Array gain;
  Static<float> epsilon = 0.5f;
};

struct Containers {
  std::deque<Array> queue;
  std::list<Array> list;
  std::unordered_map<std::string, Array> named;
  std::variant<int, Array> either;
  std::shared_ptr<Array> input, output;
};

Containers containers() {
  const auto tied = std::make_shared<Array>(array(5.0));
  return {{array(1.0)}, {array(2.0)}, {{"three", array(3.0)}}, array(4.0), tied, tied};
}

void trees() {
  const Norm slope = grad([](const Norm& n) { return n.gain * *n.epsilon; })(Norm{array(2.0)});
  is(slope.gain, 0.5);
  is(tree_ravel(containers()).first, {1, 2, 3, 4, 5});
  const auto tied = grad([](const Containers& c) { return *c.input * *c.output; })(containers());
  is(*tied.input, 10);
  check(tied.input == tied.output);
  check(eval_shape([] { return Norm{zeros({3})}; }).gain.shape() == Shape{3});
}

void numbers() {
  check((linspace(0, 1, 4) * array(1.0))[1].item<double>() == 1 / 3.0);
  check(sum(arange(3)).dtype() == i64);
  Array factor = array(2.0);
  const auto scaled = jit([&](const Array& x) { return factor * x; });
  is(scaled(3.0), 6);
  factor = array(5.0);
  is(scaled(3.0), 15);
  release_memory();
}

void compiling() {
  is(jit(cube, {.precision = Precision::kTf32})(vec()), {1, 8, 27});
  check(!jit(cube, {.target = "x86-64-v3+no-libraries"}).lower(vec()).assembly().empty());
  check(has(jit(cube).lower(vec()).stablehlo(), "stablehlo.multiply"));
  const auto last_cube = [](const Array& x) {
    return while_loop([](const Array& c) { return c < 5; }, cube, x, {.max_steps = unlimited});
  };
  is(grad(last_cube)(2.0), 12);
}

struct Taint {
  Array x;
  int from;
};

/// Finds the inputs that a result depends on, and counts the ops that it meets.
struct Depends : Interpreter<Taint> {
  Array count = array(0);
  Depends() { carry(count); }
  Taint lift(const Array& constant) override { return {constant, 0}; }
  Taint join(const Taint& value, const Taint& other) override {
    return {value.x, value.from | other.from};
  }
  std::vector<Taint> apply(const ir::Op& op, std::span<const Taint> in) override {
    if (!op.is(ir::kAdd)) return fallback(op, in);
    count += 1;
    return {{op(in[0].x, in[1].x), in[0].from | in[1].from}};
  }
};

void interpreters() {
  const auto add_up = [](const Array& a, const Array& b) {
    return fori_loop(0, 3, [&](const Array&, const Array& c) { return c + b; }, a);
  };
  Depends depends;
  check(depends.run(add_up, Taint{array(1.f), 1}, Taint{array(1.f), 2}).from == 3);
  is(depends.count, 3);
  const CheckLawsOptions options{
      .operations = {{"cube", cube}}, .is_identity = true, .programs = 2};
  check(check_rules([](auto f, const Array& x) { return f(x); }, options) > 0);
  for (const ir::Primitive* primitive : std::vector<const ir::Primitive*>{
           &ir::kCustomJvp, &ir::kCholesky, &ir::kUnwritten, &ir::kArgselect}) {
    check(!std::string(primitive->name()).empty());
  }
}

void sharding() {
  const Mesh mesh(devices(), {{"x", 4}});
  const Sharding rows(mesh, {"x"}), whole(mesh, {});
  const auto shift = jit([](const Array& c) { return roll(c, 1); });
  const Array cells = shift(device_put(arange(8), rows));
  is(cells.local_part(), {7, 0, 1, 2, 3, 4, 5, 6});
  check(cells.sharding() == rows && reshard(cells, whole).sharding() == whole);
  check(from_local(arange(8), rows).sharding() == rows);
  const auto halo = shift.lower(cells).collectives().at(0);
  check(halo.name == "ppermute" && halo.bytes == 4 && halo.count == 1 && halo.axes.size() == 1);
  check(halo.location.line() > 0 && !halo.reason.empty());
  const auto total = shard_map([](const Array& block) { return psum(sum(block), "x"); },
                               {.in_shardings = {rows}, .out_shardings = {whole}});
  is(total(cells), 28);
}

Array ring_sum(const Array& x) {
  const int n = axis_size("i");
  std::vector<std::pair<int, int>> ring;
  ring.reserve(n);
  for (int i = 0; i < n; ++i) ring.emplace_back(i, (i + 1) % n);
  const auto pass_on = [&](const Array&, const Array& s) { return x + ppermute(s, "i", ring); };
  return assume_uniform(fori_loop(1, n, pass_on, x), "i");
}

void collective_algorithms(const Path& scratch) {
  check_collective(ring_sum, [](const Array& x) { return psum(x, "i"); }, zeros({2}),
                   {.axis_name = "i", .sizes = {3}, .gradient = true, .rtol = 1e-4});
  const MessageLog log = record_messages(pmap(ring_sum, {.axis_name = "i"}), ones({4, 25}));
  check(log.rounds() == 3 && log.ranks() == 4 && log.bytes() == 1200 && !format_as(log).empty());
  const auto& message = log.messages().at(0);
  check(message.destination == (message.source + 1) % 4 && message.bytes == 100);
  check(message.round == 0 && message.location.line() > 0 && !format_as(message.algorithm).empty());
  for (const Topology& topology :
       {Topology::fully_connected(), Topology::ring(), Topology::torus({4}),
        Topology::nodes(4, {.latency = 1, .bandwidth = 100})}) {
    is(log.predict({.latency = 1, .bandwidth = 100, .topology = topology}), 6);
  }
  log.save_svg(scratch / "ring.svg");
  check(has(contents(scratch / "ring.svg"), "<svg"));
}

void complex_numbers() {
  const Array z = array({3.0 + 4i});
  check(z.dtype() == c128 && is_complex(c64) && is_inexact(c64) && !is_float(c64));
  check(real_dtype(c64) == f32 && complex_dtype(f64) == c128);
  check(to_complex(3.0, 4.0).item<std::complex<double>>() == 3.0 + 4i);
  is(parts(sqrt(z) + conj(z)), {5, -3});
  is(abs(z) + angle(z) + real(vdot(z, z)), 30 + std::atan2(4, 3));
  is(parts(grad(cube, {.holomorphic = true})(array(1i))), {-3, 0});
  is(parts(grad([](const Array& w) { return abs(w); })(z[0])), {0.6, -0.8});
}

void fourier_transforms() {
  using namespace fft;
  const Array v = array({1.0, 2.0, 3.0, 4.0}), m = matrix();
  is(parts(fft::fft(v, {.n = 4, .axis = -1, .norm = "backward"})), {10, 0, -2, 2, -2, 0, -2, -2});
  is(real(ifft(fft::fft(v))) + irfft(rfft(v)) + hfft(ihfft(v)), {3, 6, 9, 12});
  is(real(fft2(m, {.s = none, .axes = none, .norm = "ortho"})), {5, -1, -2, 0});
  is(real(ifft2(fftn(m)) + ifftn(fft2(m))) + irfft2(rfftn(m)) + irfftn(rfft2(m)), {4, 8, 12, 16});
  is(fftshift(fftfreq(4, 0.25, f64)), {-2, -1, 0, 1});
  is(ifftshift(rfftfreq(4), {.axes = none}), {0.25, 0.5, 0});
}

void linear_algebra() {
  using namespace linalg;
  const Array a = array({{4.0, 2.0}, {2.0, 2.0}}), b = array({6.0, 4.0});
  const auto [u, s, vt] = svd(a, {.full_matrices = false});
  is(matmul(u * s, vt), {4, 2, 2, 2});
  is(svdvals(a), {3 + std::sqrt(5), 3 - std::sqrt(5)});
  is(lstsq(a, b, {.rcond = 1e-9}) + matmul(pinv(a), b) + cho_solve(cholesky(a), b), {3, 3});
  is(expm(array({{0.0, 2.0}, {0.0, 0.0}})), {1, 2, 0, 1});
  const auto [values, vectors] = eig(a);
  is(abs(matmul(a, vectors) - vectors * values), {0, 0, 0, 0});
  is(real(sum(eigvals(a))) + norm(a, {.ord = "nuc"}), 12);
}

void solving() {
  using namespace solvers;
  const auto apply = [](const Array& x) { return vec() * x; };
  const auto [value, converged, steps] =
      cg(apply, vec(), {.rtol = 1e-9, .atol = 0, .max_steps = 9, .must_converge = false});
  is(value + gmres(apply, vec()).value, {2, 2, 2});
  check(static_cast<bool>(converged && steps <= 9));
  const auto cube_root = [](const Array& y) {
    return root([&](const Array& x) { return cube(x) - y; }, 1.0).value;
  };
  is(grad(cube_root)(8.0), 1 / 12.0);
  is(minimize([](const Array& x) { return square(x - 3); }, 0.0).value, 3);
  is(least_squares([](const Array& x) { return x - vec(); }, 0.0).value, 2);
  const auto decay = [](const Array& y, const Array& /*t*/) { return -y; };
  is(odeint(decay, 1.0, vec(), {.rtol = 1e-8, .atol = 1e-9, .max_steps = 999, .stiff = true}),
     {1, std::exp(-1), std::exp(-2)});
  const auto divide_by_diagonal = [](const auto& /*apply*/, const Array& b) { return b / vec(); };
  is(custom_linear_solve(apply, vec(), divide_by_diagonal, {.symmetric = true}), {1, 1, 1});
}

sparse::Matrix small_sparse() {
  return sparse::from_triplets(array({0, 1, 0}), array({1, 0, 1}), vec(), {2, 2});
}

void sparse_matrices() {
  const sparse::Matrix a = small_sparse();
  is(a.values + 10 * a.rows() + 100 * a.columns(), {104, 12});
  is(to_dense(transpose(a)), {0, 2, 4, 0});
  is(sparse::matmul(a, matrix()[0]), {8, 2});
  is(sparse::jacobian(cube)(vec()).values, {3, 12, 27});
  const sparse::Matrix h = sparse::hessian([](const Array& x) { return sum(cube(x)); })(vec());
  is(h.values, {6, 12, 18});
  check(h.shape() == Shape{3, 3});
}

void statistics() {
  const Array v = vec(), k = random::key(0);
  is(array({median(v), quantile(v, 0.25, {.method = "linear"}), cov(v, {.bias = true})}),
     {2, 1.5, 2 / 3.0});
  is(bincount(array({0, 2, 2}), {.weights = v, .minlength = 4}), {1, 0, 5, 0});
  const auto [counts, edges] = histogram(v, {.bins = 2});
  is(concatenate({counts, edges}), {1, 2, 1, 2, 3});
  is(convolve(v, v, {.mode = "same"}), {4, 10, 12});
  is(kron(matrix()[0], v), {1, 2, 3, 2, 4, 6});
  is(polyval(v, 2.0) + trapezoid(v, {.dx = 2}), 19);
  is(associative_scan(multiply, v, {.reverse = true, .axis = 0}), {6, 6, 3});
  const auto has_mean = [](const Array& draws, double expected) {
    return draws.shape(0) == 4000 && std::abs(mean(draws).item<double>() - expected) < 0.1;
  };
  const Shape many{4000};
  check(has_mean(random::gamma(k, 2.0, many), 2) &&
        has_mean(random::beta(k, 1.0, 3.0, many), 0.25));
  check(has_mean(random::loggamma(k, 1.0, many), -0.577) &&
        has_mean(random::poisson(k, 2, many), 2));
  check(has_mean(random::multivariate_normal(k, v, eye(3), many, {.method = "eigh"}), 2));
}

void layers() {
  using namespace nn;
  const Array v = vec().reshape({1, 3, 1, 1}), zero = zeros_like(v), column = array({{1.0}, {3.0}});
  is(attention(zero, zero, v, {.causal = true}), {1, 1.5, 2});
  is(attention(zero, zero, v, {.mask = vec() < 3, .bias = log(vec()), .scale = 1}),
     {5 / 3.0, 5 / 3.0, 5 / 3.0});
  is(rotary(ones({2, 1, 2}), {.base = 100, .interleaved = true}),
     {1, 1, std::cos(1) - std::sin(1), std::sin(1) + std::cos(1)});
  is(cross_entropy(log(vec()), array(2)), std::numbers::ln2);
  is(rms_norm(array({1.0, 7.0}), array({5.0, 5.0})), {1, 7});
  is(group_norm(column.T(), 1, {.epsilon = 0}), {-1, 1});
  const BatchStatistics running{.mean = ones({1}), .variance = full({1}, 4.0)};
  is(batch_norm(column, ones({1}), zeros({1}), running, {.epsilon = 0}), {0, 1});
  const auto [normal, next] =
      batch_norm_training(column, ones({1}), zeros({1}), running, {.epsilon = 0, .momentum = 0.5});
  is(concatenate({ravel(normal), next.mean, next.variance}), {-1, 1, 1.5, 3});
  is(conv_transpose(column, ones({2, 1, 1}), {.stride = 2, .padding = "same"}), {1, 1, 3, 3});
  is(matmul(ones({257}, bf16), ones({257}, bf16), {.dtype = f32}), 257);
}

void exchange() {
  const Array m = matrix();
  const std::span<const double> elements = m.view<double>();
  std::array<float, 4> copy{};
  m.T().copy_to(copy);
  check(elements[1] == 2 && copy[1] == 3);
  const auto in_eigen = to_eigen<Eigen::Matrix2d>(m);
  is(array(in_eigen.transpose()), {1, 3, 2, 4});
  const auto determinant = [](const Array& a) {
    return to_eigen<Eigen::Matrix<Array, 2, 2>>(a).determinant();
  };
  is(grad(determinant)(m), {4, -3, -2, 1});
  is(from_dlpack(to_dlpack(m)) + from_dlpack(to_dlpack<DLManagedTensor>(m, {.copy = true})),
     {2, 4, 6, 8});
}

void exporting(const Path& scratch) {
  aot::save(scratch / "out", cube, std::tuple{vec()},
            {.target = "aarch64", .name = "cube", .argument_names = {"x"}});
  const std::string header = contents(scratch / "out.h");
  check(has(header, "CUBE_WORKSPACE_BYTES") && has(header, "int cube_supported(void)"));
  check(has(header, "const double* x") && has(contents(scratch / "out.o"), "ELF"));
}

enum class Stage : std::uint8_t { kWarmup, kMain };

struct Settings {
  Stage stage = Stage::kWarmup;
  std::string name;
  std::vector<std::int64_t> milestones;
  bool operator==(const Settings&) const = default;
};

struct Checkpoint {
  Settings settings;
  Norm norm;
  Containers containers;
  sparse::Matrix matrix;
  Array narrow, wide;
};

Checkpoint small_checkpoint() {
  return {{Stage::kMain, "größe", {1, std::int64_t{1} << 60}},
          {vec(), 0.1f},
          containers(),
          small_sparse(),
          array({1.0 + 2i}, c64),
          array({3.0 - 4i})};
}

/// It has most of the primitives that this release adds to the text.
Array traced(const Array& x) {
  const Array spectrum = fft::ifft(fft::fft(to_complex(x, 2 * x)));
  const Array waves = fft::irfft(fft::rfft(x), {.n = 3});
  const Array solution = solvers::cg([&](const Array& v) { return x * v; }, x).value;
  const auto squares = [](const Array& y) {
    return sum(while_loop([](const Array& c) { return sum(c) < 7; }, square, y, {.max_steps = 3}));
  };
  return real(spectrum) + imag(spectrum) + waves + solution + grad(squares)(x) + top_k(x, 1).first +
         linalg::svdvals(diag(x)) + sort(real(linalg::eigvals(diag(x))));
}

void write_files(const Path& folder) {
  std::ofstream(folder / "release_2.ir") << jit(traced).lower(vec()).ir() << "\n";
  io::save(folder / "release_2.safetensors", small_checkpoint());
  io::save_npz(folder / "release_2.npz", Norm{vec()}, {.compressed = true});
  io::save_npy(folder / "release_2.npy", array({1.0 + 2i}));
}

void read_checkpoint(const Path& path) {
  const Checkpoint saved = small_checkpoint();
  Checkpoint like;
  like.containers = tree_map(negative, containers());
  const Checkpoint loaded = io::load(path, like);
  check(loaded.settings == saved.settings && *loaded.norm.epsilon == 0.1f);
  check(array_equal(tree_ravel(loaded).first, tree_ravel(saved).first));
  is(to_dense(loaded.matrix), {0, 4, 2, 0});
  check(io::load_shapes(path).at("narrow").dtype() == c64);

  const auto rename = [](const std::string& leaf) { return "norm." + leaf; };
  const Norm part = io::load(path, Norm{zeros({3}, bf16)},
                             {.rename = rename, .ignore_extra = true, .convert = true});
  check(part.gain.dtype() == bf16 && array_equal(part.gain, vec()));
}

void read_files(const Path& folder) {
  is(eval(ir::parse(contents(folder / "release_2.ir")), {vec()})[0], {14, 20, 26});
  read_checkpoint(folder / "release_2.safetensors");
  is(io::load_npz(folder / "release_2.npz").at("gain"), {1, 2, 3});
  is(parts(io::load_npy(folder / "release_2.npy")), {1, 2});
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  const Path saved = argv[1], scratch = argv[2];
  set_cpu_device_count(4);
  for (const auto part :
       {trees, numbers, compiling, interpreters, sharding, complex_numbers, fourier_transforms,
        linear_algebra, solving, sparse_matrices, statistics, layers, exchange}) {
    part();
  }
  collective_algorithms(scratch);
  exporting(scratch);
  write_files(scratch);
  read_files(scratch);
  read_files(saved);
  return failures == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
