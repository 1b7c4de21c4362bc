load("//tests/docs:page.bzl", "page_test")

[page_test(
    name = page.removesuffix(".md") + "_test",
    page = page,
) for page in glob(["*.md"])]
