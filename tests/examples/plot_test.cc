#include "examples/common/plot.h"

#include <cmath>
#include <string>
#include <system_error>

#include <gmock/gmock.h>

#include "tests/support/files.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

/// A panel's frame runs from 64 to 404 across, and from 216 up to 32.
std::string svg_of(const examples::Panel& panel) {
  const std::string file = fresh_folder() / "plot.svg";
  examples::save_plot(file, {panel});
  return read_file(file);
}

TEST(Plot, FitsACurveToItsFrameWithGapsAndRoundTicks) {
  const std::string svg = svg_of({.title = "a < b", .curves = {{.y = {-1, 1, NAN, INFINITY, 0}}}});
  EXPECT_THAT(svg, HasSubstr("'M64.0 216.0h0L149.0 32.0M404.0 124.0h0'"));
  for (const char* text : {">-0.5<", ">4<", ">a &lt; b<"}) EXPECT_THAT(svg, HasSubstr(text));
}

TEST(Plot, ShowsAHistogramAsADensity) {
  // The bins are 0.1 wide, so the first has the density 7.5 and the last a third of that.
  const std::string svg = svg_of({.histograms = {{.values = {0, 0, 0.05, 3, NAN}}}});
  for (const char* text : {"L64.0 32.0L75.3 32.0", "L404.0 154.7L404.0 216.0", ">6<"}) {
    EXPECT_THAT(svg, HasSubstr(text));
  }
  EXPECT_THAT(svg, Not(HasSubstr(">8<")));
}

TEST(Plot, DrawsAHeatMapFromTheBottomUp) {
  const std::string svg = svg_of({.heat_map = {{.columns = 2, .values = {1, 1, 0, 1}}}});
  EXPECT_THAT(svg, HasSubstr("'M0 1.5H2M1 0.5H2' stroke='#ffffff'"));
  EXPECT_THAT(svg, HasSubstr("'M0 0.5H1' stroke='#000000'"));
}

TEST(Plot, CopesWithDataThatHasNoRange) {
  for (const std::vector<double>& values :
       {std::vector<double>{}, {0.0}, {NAN}, {1e30, 1e30}, {1, 1 + 1e-15}}) {
    const std::string svg = svg_of({.curves = {{.y = values}}, .histograms = {{.values = values}}});
    EXPECT_THAT(svg, Not(::testing::ContainsRegex("nan|inf")));
  }
}

TEST(Plot, ThrowsIfItCannotWrite) {
  EXPECT_THROW(examples::save_plot("/dev/null/plot.svg", {}), std::system_error);
}

}  // namespace
}  // namespace weft::testing
