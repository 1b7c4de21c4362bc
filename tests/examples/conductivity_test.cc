#include <filesystem>
#include <string>

#include <gmock/gmock.h>

#include "tests/examples/process.h"

namespace weft::testing {
namespace {

TEST(Conductivity, RecoversTheFieldAndDrawsIt) {
  const std::filesystem::path picture = fresh_folder() / "fields.svg";
  const auto [status, out, err] =
      run("examples/conductivity --size 16 --plot '" + picture.string() + "'");
  ASSERT_EQ(status, 0) << err;
  const std::string recovered = out.substr(out.find("recovered"));
  // The noise alone leaves a misfit of about 0.007, and a uniform plate has an error of 1.
  EXPECT_LT(number_after("misfit", recovered), 0.01);
  EXPECT_LT(number_after("error", recovered), 0.3);
  EXPECT_THAT(read_file(picture), ::testing::HasSubstr("Recovered"));
}

}  // namespace
}  // namespace weft::testing
