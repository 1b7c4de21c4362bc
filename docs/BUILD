load("//tests/docs:page.bzl", "page_test")

[page_test(
    name = page.removesuffix(".md") + "_test",
    page = page,
    deps = [
        "@eigen",
        "@env//:dlpack",
    ] if page == "exchange.md" else [],
) for page in glob(["*.md"])]
