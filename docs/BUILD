# Pages whose code the tests compile and run.
exports_files(["extending.md"])
