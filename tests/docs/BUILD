load(":page.bzl", "page_test")

exports_files([
    "check_output.sh",
    "page.awk",
])

page_test(
    name = "readme_test",
    page = "//:README.md",
)
